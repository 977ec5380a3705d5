package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// A tab is a page that fails its test on any script error, and on any request that the page's policy blocks.
type tab struct {
	*rod.Page
	t *testing.T
}

func openTab(t *testing.T, browser *rod.Browser, url string) tab {
	page := browser.MustPage().Timeout(time.Minute)
	page.MustEvalOnNewDocument(`window.faults = []; window.confirm = () => !window.decline;
		for (const kind of ['error', 'unhandledrejection', 'securitypolicyviolation'])
			addEventListener(kind, (e) => faults.push(String(e.message ?? e.reason?.stack ?? e.violatedDirective)));`)
	t.Cleanup(func() {
		page = page.CancelTimeout()
		if faults := page.MustEval(`() => faults.join('\n')`).Str(); faults != "" {
			t.Errorf("the page had faults:\n%s", faults)
		}
		page.MustClose()
	})
	return tab{page.MustNavigate(url), t}
}

// see waits until an element holds each of the texts.
func (p tab) see(selector string, texts ...string) {
	p.t.Helper()
	const has = `(selector, texts) => texts.every((text) => document.querySelector(selector)?.textContent.replace(/\s+/g, ' ').includes(text))`
	if err := p.Wait(rod.Eval(has, selector, texts)); err != nil {
		p.t.Fatalf("%s lacks one of %q. The page says:\n%s", selector, texts, p.CancelTimeout().MustElement("body").MustText())
	}
}

func (p tab) click(selector string) {
	p.MustElement(selector).MustEval(`() => this.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}))`)
}

func TestPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a browser")
	}
	chromium := launcher.New().Bin(need(t, "chromium", "chromium-browser", "google-chrome")).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").
		Set("host-resolver-rules", "MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").Set("no-proxy-server")
	browser := rod.New().ControlURL(chromium.MustLaunch()).NoDefaultDevice().MustConnect()
	t.Cleanup(func() { browser.MustClose(); chromium.Cleanup() })
	for name, test := range map[string]func(*testing.T, *rod.Browser){
		"a failure is explained and mended": testFailure, "steering": testSteering, "token": testToken, "another site": testOtherSite, "layout": testLayout,
	} {
		t.Run(name, func(t *testing.T) { test(t, browser) })
	}
}

func testFailure(t *testing.T, browser *rod.Browser) {
	s, f := serve(t, Options{})
	p := openTab(t, browser, s.URL)
	p.see("#topologies .topology", "orders", "failing", markup) // it is second in the API's list
	p.click("#topologies .topology")
	p.see("#findings", "price", "no price for "+markup, "skip the tuple", "price.go:31 "+markup)
	p.see(`.node.error`, "price", "1 of 4 failing", "400/s")
	p.see(`.node.warning`, "store", "restoring, 40%")
	p.see(".edge.full", "400/s", "129 MiB")
	p.see("#laggard", "partition 7 of orders", "1 h behind")
	p.see("#charts", "Throughput400/s", "Delay40 ms", "Backlog129 MiB")
	p.see("#letters", "not JSON: "+markup, "key "+markup, `"id":9007199254740993`)
	p.click("#samples button")
	p.see("#samples", `"id":9007199254740993`, "offset 9")
	p.MustElement("#state input").MustInput("eur")
	p.click("#state form button")
	p.see("#state", "price: rates", `["price","rates","eur",null,""]`, `"id":9007199254740993`, "<img id=")
	p.click("#next")
	p.see("#state", `"eur",null,"second"]`)
	p.click(`.node[data-name="price"]`)
	p.see("#tasks", "Tasks of price", "failing", "runner-b")
	if p.MustHas("#made") {
		t.Error("a user's text became an element")
	}
	p.click(".skip")
	p.see("#findings", "All is well")
	p.see("#errors", "passed", "no price for "+markup)
	if got := f.ordered(); got != "skip orders price 2" {
		t.Errorf("orders given: %q", got)
	}
}

func testSteering(t *testing.T, browser *rod.Browser) {
	s, f := serve(t, Options{})
	p := openTab(t, browser, s.URL+"#/orders")
	p.click("#pause")
	p.see("header", "paused")
	p.MustEval(`() => { window.decline = true }`)
	p.click("#kill")
	p.click("#resume")
	p.see("header", "failing")
	p.MustEval(`() => { window.decline = false }`)
	p.click("#kill")
	p.see("#outcome", "drain and stop")
	if got := f.ordered(); got != "pause orders; resume orders; kill orders 30s" {
		t.Errorf("orders given: %q", got)
	}
	f.with(func() { f.err = errors.New("no broker") })
	p.see("#trouble", "no broker", "out of date")
	s.Close()
	p.see("#trouble", "does not answer")
}

func testToken(t *testing.T, browser *rod.Browser) {
	s, _ := serve(t, Options{Token: token})
	p := openTab(t, browser, s.URL+"#/orders")
	for _, try := range [][2]string{{"wrong", "was refused"}, {token, "no price for"}} {
		p.MustElement("#token").MustInput(try[0])
		loaded := p.WaitEvent(&proto.PageFrameNavigated{})
		p.click("form button")
		loaded()
		p.see("main", try[1])
	}
}

func testOtherSite(t *testing.T, browser *rod.Browser) {
	s, f := serve(t, Options{})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>another site") }))
	defer other.Close()
	const try = `async (url) => {
		await fetch(url + '/pause', {method: 'POST', mode: 'no-cors'}).catch(() => {});
		return fetch(url).then((answer) => answer.text(), () => 'blocked');
	}`
	if got := openTab(t, browser, other.URL).MustWaitLoad().MustEval(try, s.URL+orders[1:]).Str(); got != "blocked" {
		t.Errorf("another site read %.100s", got)
	}
	// After DNS rebinding, a site's own name leads to the runner.
	rebound := strings.Replace(s.URL, "127.0.0.1", "other.example", 1)
	if got := openTab(t, browser, rebound+"healthz").MustWaitLoad().MustEval(try, rebound+orders[1:]).Str(); !strings.Contains(got, "other names need") {
		t.Errorf("a rebound site read %.100s", got)
	}
	if got := f.ordered(); got != "" {
		t.Errorf("another site gave orders: %s", got)
	}
}

// testLayout also saves screenshots, in the folder that FRESHET_TEST_SCREENSHOTS names.
func testLayout(t *testing.T, browser *rod.Browser) {
	s, _ := serve(t, Options{})
	for _, c := range []struct {
		address, width string
		nodes          int
	}{{"orders/price", "laptop", 3}, {"orders/price", "phone", 3}, {"wide", "laptop", 30}, {"wide", "phone", 30}} {
		topology, _, _ := strings.Cut(c.address, "/")
		for range 20 {
			ask(t, s, "GET /api/v1/topologies/"+topology)
		}
		p := openTab(t, browser, "about:blank")
		p.MustSetViewport(map[string]int{"laptop": 1366, "phone": 390}[c.width], 800, 1, false).MustNavigate(s.URL + "#/" + c.address)
		p.see("#charts", "400/s")
		if got := len(p.MustElements(".node")); got != c.nodes {
			t.Errorf("%v: %d components are drawn", c, got)
		}
		const fits = `() => {
			const node = document.querySelector('.node.error, .node.warning').getBoundingClientRect(), pane = document.querySelector('.pane').getBoundingClientRect();
			return document.documentElement.scrollWidth <= innerWidth && node.left >= pane.left && node.right <= pane.right && node.top >= pane.top && node.bottom <= pane.bottom;
		}`
		if !p.MustEval(fits).Bool() {
			t.Errorf("%v: the page scrolls sideways, or the graph hides the component in trouble", c)
		}
		backgrounds := map[string]bool{}
		for _, scheme := range []string{"light", "dark"} {
			if err := (proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}).Call(p); err != nil {
				t.Fatal(err)
			}
			backgrounds[p.MustEval(`() => getComputedStyle(document.body).backgroundColor`).Str()] = true
			if dir := os.Getenv("FRESHET_TEST_SCREENSHOTS"); dir != "" {
				time.Sleep(2500 * time.Millisecond) // the charts change colour at the next poll
				p.MustScreenshotFullPage(filepath.Join(dir, topology+"-"+c.width+"-"+scheme+".png"))
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("%v: light and dark look the same", c)
		}
	}
}
