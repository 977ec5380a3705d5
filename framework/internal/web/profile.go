package web

import (
	"fmt"
	"net/http"
	"runtime/pprof"
	"time"
)

const longestProfile = 2 * time.Minute

// serveProfile answers go tool pprof. Package net/http/pprof would show the command line, which may hold secrets,
// and importing it would open the profiles on the default mux of every program that links Freshet.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	name, q := r.PathValue("profile"), request{query: r.URL.Query().Get}
	var err error
	if name == "profile" {
		err = cpuProfile(w, r, q)
	} else if p := pprof.Lookup(name); p == nil {
		err = &statusError{http.StatusNotFound, fmt.Sprintf("there is no profile %q: use profile, heap, allocs or goroutine", name)}
	} else {
		var debug int64
		if debug, err = q.number("debug", 0, 0, 2); err == nil {
			w.Header().Set("Content-Type", map[bool]string{false: "application/octet-stream", true: "text/plain; charset=utf-8"}[debug > 0])
			err = p.WriteTo(w, int(debug))
		}
	}
	if err != nil {
		fail(w, err)
	}
}

func cpuProfile(w http.ResponseWriter, r *http.Request, q request) error {
	seconds, err := q.number("seconds", 30, 1, int64(longestProfile.Seconds()))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if err := pprof.StartCPUProfile(w); err != nil {
		return &statusError{http.StatusConflict, err.Error()}
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
	return nil
}
