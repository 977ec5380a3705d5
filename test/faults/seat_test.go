//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A seat is a machine for a runner: a data folder, and a way to the brokers.
type seat struct {
	*proxy
	tr   *trial
	name string
	dir  string
	web  string // the address of its health checks and metrics
	// busy is held by a fault that starts, stops or freezes the runner.
	busy sync.Mutex

	mu      sync.Mutex
	current *process
}

// A process is one life of a runner.
type process struct {
	*child
	seat   *seat
	orders io.Writer
	begun  atomic.Bool            // it has deployed the topology
	excuse atomic.Pointer[string] // what it may say as it exits by itself

	mu   sync.Mutex
	said string // the end of its log
}

var errStopped = errors.New("a runner stopped by itself")

func newSeat(tr *trial, name string) *seat {
	return &seat{proxy: newProxy(tr.t, tr.cluster), tr: tr, name: name, dir: filepath.Join(tr.dir, name), web: "off"}
}

func (s *seat) identityFile() string { return filepath.Join(s.dir, subject.Name, "0", "identity") }

func (s *seat) setIdentity(identity []byte) {
	s.tr.must(errors.Join(os.MkdirAll(filepath.Dir(s.identityFile()), 0o700), os.WriteFile(s.identityFile(), identity, 0o600)))
}

func (s *seat) process() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// start runs a runner, unless there is one.
func (s *seat) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		s.launch(nil)
	}
}

func (s *seat) launch(excuse *string) {
	if s.current = nil; s.tr.ctx.Err() != nil {
		return
	}
	p := &process{seat: s}
	p.excuse.Store(excuse)
	cmd := exec.Command("/proc/self/exe", slices.Concat([]string{"run", subject.Name, "--http=" + s.web, "--data-dir=" + s.dir,
		"--brokers=" + strings.Join(s.addresses, ",")}, s.tr.flags)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{runnerVariable + "=1", "GOMAXPROCS=2"}, p, p
	var err error
	if p.orders, err = cmd.StdinPipe(); err == nil {
		p.child, err = spawn(cmd)
	}
	if s.tr.must(err); err == nil {
		s.current = p
		go s.supervise(p)
	}
}

// supervise starts a runner again that could not begin, as with no broker in reach, or that a fault has given cause to exit.
func (s *seat) supervise(p *process) {
	<-p.exited
	time.Sleep(200 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != p {
		return
	}
	if p.begun.Load() && !p.excused() || p.ProcessState.ExitCode() != 1 {
		s.tr.fail(fmt.Errorf("%w: %s, %s: %s", errStopped, s.name, p.ProcessState, p.lastWords()))
	}
	s.tr.note("%s has exited, and is started again", s.name)
	s.launch(p.excuse.Load())
}

func (p *process) excused() bool {
	excuse := p.excuse.Load()
	return excuse != nil && strings.Contains(p.lastWords(), *excuse)
}

// Write takes the runner's log.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.said = tail(p.said, 4<<10) + string(text); strings.Contains(p.said, "running") {
		p.begun.Store(true)
	}
	for line := range bytes.Lines(text) {
		p.seat.tr.note("%s: %s", p.seat.name, bytes.TrimSpace(line))
	}
	return len(text), nil
}

func (p *process) lastWords() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.said[max(strings.LastIndex(p.said, "error: "), 0):]
}

// order is for obey.
func (p *process) order(what string, n int64) { fmt.Fprintln(p.orders, what, n) }

// vacate returns the runner, if any, which is no longer supervised.
func (s *seat) vacate() (p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, s.current = s.current, nil
	return p
}

func (s *seat) kill() {
	if p := s.vacate(); p != nil {
		p.kill()
	}
}

// stop asks the runner to stop, which it must do without an error.
func (s *seat) stop() {
	p := s.vacate()
	if p == nil {
		return
	}
	begun := p.begun.Load()
	p.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if begun && !p.ProcessState.Success() && !p.excused() {
			s.tr.fail(fmt.Errorf("%s was asked to stop, and ended with %s: %s", s.name, p.ProcessState, p.lastWords()))
		}
	case <-time.After(*patience):
		s.tr.fail(fmt.Errorf("%s does not stop", s.name))
		p.signal(syscall.SIGQUIT)
		<-p.exited
	}
}

// dumpStacks ends the runner with its goroutines in the log.
func (s *seat) dumpStacks() {
	if p := s.vacate(); p != nil {
		p.signal(syscall.SIGCONT)
		p.signal(syscall.SIGQUIT)
		<-p.exited
	}
}

// get asks the runner's HTTP server.
func (s *seat) get(ctx context.Context, path string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.web+path, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}
