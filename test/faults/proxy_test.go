//go:build linux

package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A proxy stands between one runner and all the brokers.
type proxy struct {
	addresses []string
	// swaps has each broker's address and then ours for it, as every kind of answer spells one.
	swaps [][2][]byte

	mu    sync.Mutex
	rules []*rule
}

// A rule is asked about each request, and returns what to do with those that it wants.
type rule func(*call) (act func())

// A call is one request on its way. Unless a rule hangs up, it is sent and its answer is passed back.
type call struct {
	key             kmsg.Key
	version         int16
	request, answer []byte // with their headers, and without their lengths
	client, broker  net.Conn
	err             error
}

// listen serves each connection to a new port until the test ends, and returns the port.
func listen(t testing.TB, to string, serve func(client, server net.Conn)) int {
	l, err := net.Listen("tcp", loopback(0))
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() { cancel(); l.Close() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := net.Dial("tcp", to); err == nil {
					defer server.Close()
					defer context.AfterFunc(ctx, func() { server.Close() })()
					serve(client, server)
				}
			}()
		}
	}()
	return l.Addr().(*net.TCPAddr).Port
}

func newProxy(t testing.TB, c *cluster) *proxy {
	p := new(proxy)
	spell := func(port int) []byte { return binary.BigEndian.AppendUint32([]byte("127.0.0.1"), uint32(port)) }
	for _, n := range c.nodes {
		port := listen(t, loopback(n.port), p.serve)
		p.addresses, p.swaps = append(p.addresses, loopback(port)), append(p.swaps, [2][]byte{spell(n.port), spell(port)})
	}
	return p
}

// add puts a rule in force until remove is called.
func (p *proxy) add(r rule) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(slices.Clone(p.rules), &r)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rules = slices.DeleteFunc(slices.Clone(p.rules), func(other *rule) bool { return other == &r })
	}
}

// serve takes a connection's requests one at a time, as a broker does.
func (p *proxy) serve(client, broker net.Conn) {
	for {
		request, err := readMessage(client)
		if err != nil {
			return
		}
		c := &call{key: kmsg.Key(binary.BigEndian.Uint16(request)), version: int16(binary.BigEndian.Uint16(request[2:])),
			request: request, client: client, broker: broker}
		p.mu.Lock()
		rules := p.rules
		p.mu.Unlock()
		for _, r := range rules {
			if act := (*r)(c); act != nil && c.err == nil {
				act()
			}
		}
		if c.send(); c.err != nil {
			return
		}
		for _, swap := range p.swaps {
			c.answer = bytes.ReplaceAll(c.answer, swap[0], swap[1])
		}
		if writeMessage(client, c.answer) != nil {
			return
		}
	}
}

func readMessage(r io.Reader) ([]byte, error) {
	var size int32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(kbin.AppendBytes(nil, message))
	return err
}

// send has the broker answer the request, unless it has been answered or dropped.
func (c *call) send() {
	if c.err == nil && c.answer == nil {
		if c.err = writeMessage(c.broker, c.request); c.err == nil {
			c.answer, c.err = readMessage(c.broker)
		}
	}
}

// hangUp closes the runner's connection. The request can still be sent.
func (c *call) hangUp() { c.client.Close() }

func (c *call) drop() { c.err = net.ErrClosed }

// parse returns the request, and the length of its header.
func (c *call) parse() (kmsg.Request, int) {
	request, r := c.key.Request(), kbin.Reader{Src: c.request[8:]}
	request.SetVersion(c.version)
	if r.NullableString(); request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := request.ReadFrom(r.Src); err != nil {
		panic(err)
	}
	return request, len(c.request) - len(r.Src)
}

func editRequest[R kmsg.Request](c *call, edit func(R)) {
	request, header := c.parse()
	edit(request.(R))
	c.request = request.AppendTo(slices.Clone(c.request[:header]))
}

// answerWith sets the answer, which keeps the request from the broker if it has not been sent.
func (c *call) answerWith(response kmsg.Response) {
	response.SetVersion(c.version)
	if c.answer = slices.Clone(c.request[4:8]); response.IsFlexible() {
		c.answer = append(c.answer, 0)
	}
	c.answer = response.AppendTo(c.answer)
}

func editAnswer[R kmsg.Response](c *call, edit func(R)) {
	if c.send(); c.err != nil {
		return
	}
	response, r := c.key.Response(), kbin.Reader{Src: c.answer[4:]}
	if response.SetVersion(c.version); response.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := response.ReadFrom(r.Src); err != nil {
		panic(err)
	}
	edit(response.(R))
	c.answerWith(response)
}

// is reports whether the call is of a kind. Of Produce requests, only a transaction's count.
func (c *call) is(key kmsg.Key) bool {
	if c.key == key && key == kmsg.Produce {
		request, _ := c.parse()
		return request.(*kmsg.ProduceRequest).TransactionID != nil
	}
	return c.key == key
}

// A relay passes connections on to a server, apart from when it is down.
type relay struct {
	port int
	mu   sync.Mutex
	up   context.Context
	down context.CancelFunc
}

func newRelay(t testing.TB, to string) *relay {
	r := new(relay)
	r.set(true)
	r.port = listen(t, to, func(client, server net.Conn) {
		r.mu.Lock()
		up := r.up
		r.mu.Unlock()
		defer context.AfterFunc(up, func() { client.Close() })()
		go func() {
			_, _ = io.Copy(client, server) // either side's end is the end
			client.Close()
		}()
		_, _ = io.Copy(server, client)
	})
	return r
}

func (r *relay) set(up bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if up {
		r.up, r.down = context.WithCancel(context.Background())
	} else {
		r.down()
	}
}

// on is a rule for every request of a kind.
func on(key kmsg.Key, act func(*call)) rule {
	return func(c *call) func() {
		if c.key != key {
			return nil
		}
		return func() { act(c) }
	}
}
