// Package porttest finds ports for tests that must know an address before they listen on it.
package porttest

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

var given sync.Map

// Free returns a loopback address on which nothing listens, and never the same one twice. Its port is below those that the
// kernel hands out, so no other socket takes it by chance.
func Free() netip.AddrPort {
	var err error
	for range 1000 {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 20_000+rand.N[uint16](12_000))
		if _, again := given.LoadOrStore(address, nil); again {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", address.String()); err == nil && l.Close() == nil {
			return address
		}
	}
	panic(err)
}
