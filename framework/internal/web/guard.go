package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// legalToken is what a browser can send in a header unchanged.
var legalToken = regexp.MustCompile(fmt.Sprintf(`^[!-~]{%d,}$`, shortestToken))

// A guard decides who is answered. The token travels in a header and never in a cookie, so no other site can borrow it.
type guard struct {
	token    string
	loopback bool
	hostname string
}

func newGuard(token string, loopback bool) *guard {
	hostname, _ := os.Hostname() // without it, localhost will do
	return &guard{token, loopback, strings.ToLower(hostname)}
}

// shut reports whether nobody may use the API.
func (g *guard) shut() bool { return g.token == "" && !g.loopback }

var (
	errOtherSite = &statusError{http.StatusForbidden, "requests from other sites are refused"}
	errOtherName = &statusError{http.StatusForbidden, "on loopback this runner answers to localhost and to IP addresses; other names need --http-token"}
	errShut      = &statusError{http.StatusForbidden, "this runner listens beyond loopback and has no token: start it with --http-token"}
	errNoToken   = &statusError{http.StatusUnauthorized, "send this runner's token, as Authorization: Bearer TOKEN"}
)

// check returns why a request may not see tuples and state or change anything, or nil.
func (g *guard) check(r *http.Request) *statusError {
	switch {
	case fromOtherSite(r):
		return errOtherSite
	case g.shut():
		return errShut
	case g.token != "" && !g.hasToken(r):
		return errNoToken
	case g.token == "" && g.rebound(r):
		return errOtherName
	}
	return nil
}

func (g *guard) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(g.token))
	return g.token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// fromOtherSite applies the standard library's test to every method, since reading has a cost too.
func fromOtherSite(r *http.Request) bool {
	asPost := *r
	asPost.Method = http.MethodPost
	return new(http.CrossOriginProtection).Check(&asPost) != nil
}

// rebound reports a request that came over loopback under a name that some other site may own, as after DNS rebinding.
func (g *guard) rebound(r *http.Request) bool {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && !local.IP.IsLoopback() {
		return false
	}
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	return net.ParseIP(name) == nil && name != "localhost" && name != g.hostname
}

func (g *guard) private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.check(r); err != nil {
			fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// public needs no token, and still keeps other sites out.
func (g *guard) public(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case fromOtherSite(r):
			fail(w, errOtherSite)
		case g.rebound(r) && !g.hasToken(r):
			fail(w, errOtherName)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// confine has the browser run only our own scripts, parse no string as HTML, and let no other site frame or embed an answer.
func confine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
