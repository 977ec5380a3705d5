package multilang

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lastWords bounds the wait for a dying child's exit status and standard error, which a busy machine can delay.
	lastWords = 5 * time.Second
	// maxUnread bounds what waits for a child that does not read.
	maxUnread = 128 << 20
	// stderrKept is how much of the end of standard error goes into an error.
	stderrKept = 4 << 10
)

// exitGrace is how long a child gets to exit by itself.
var exitGrace = 500 * time.Millisecond

// A child is one run of a component's command. Its own goroutines do all that could block.
type child struct {
	inbox inbox

	log            *slog.Logger
	cmd            *exec.Cmd
	pidDir         string
	stdin          *os.File
	stdout, stderr *os.File
	kill           func()
	exited         chan struct{} // closed when cmd.ProcessState is set
	stderrEnded    chan struct{}
	stopping       chan struct{}
	stopOnce       sync.Once
	quiet          atomic.Bool // what it says as it is shut down is no news

	toWrite chan struct{}

	mu        sync.Mutex
	unwritten []byte
	writing   bool // the writer has bytes that must go first
	tail      []byte
	lastError string
}

// startChild starts the command and sends the handshake. The caller then starts read.
func startChild(spec *Spec, log *slog.Logger, handshake map[string]any) (*child, error) {
	c := &child{inbox: inbox{emptied: make(chan struct{}, 1)}, log: log, toWrite: make(chan struct{}, 1),
		exited: make(chan struct{}), stderrEnded: make(chan struct{}), stopping: make(chan struct{})}
	c.cmd = exec.Command(spec.Command[0], spec.Command[1:]...)
	c.cmd.Dir = spec.Dir
	c.cmd.Env = append(c.cmd.Environ(), spec.Env...)
	if err := c.start(handshake); err != nil {
		c.release()
		return nil, fmt.Errorf("its command %q cannot be started: %w", spec.Command, err)
	}
	go c.write()
	go c.copyStderr()
	return c, nil
}

func (c *child) start(handshake map[string]any) (err error) {
	if c.cmd.Dir != "" {
		// Starting the process would blame the program for a missing directory.
		if _, err := os.Stat(c.cmd.Dir); err != nil {
			return err
		}
	}
	if c.pidDir, err = os.MkdirTemp("", "freshet-pid-"); err != nil {
		return err
	}
	first, err := encode(map[string]any{"conf": handshake["conf"], "context": handshake["context"], "pidDir": c.pidDir})
	if err != nil {
		return err
	}
	var in, out, errOut *os.File
	var errs [3]error
	in, c.stdin, errs[0] = os.Pipe()
	c.stdout, out, errs[1] = outputPipe()
	c.stderr, errOut, errs[2] = os.Pipe()
	defer closeAll(in, out, errOut)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = in, out, errOut
	started := make(chan error)
	go func() {
		// Linux signals a child when the thread that started it ends, so that thread must last as long.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		kill, err := startConfined(c.cmd, c.pidDir)
		if err != nil {
			started <- err
			return
		}
		c.kill = sync.OnceFunc(kill)
		started <- nil
		_ = c.cmd.Wait() // ProcessState has it
		c.kill()         // what it started may hold its pipes open
		close(c.exited)
	}()
	if err := <-started; err != nil {
		return err
	}
	return c.send(append(first, terminator...))
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}

func (c *child) release() {
	closeAll(c.stdin, c.stdout, c.stderr)
	if err := os.RemoveAll(c.pidDir); err != nil {
		c.log.Warn("a child's pid directory is left behind", "error", err)
	}
}

// send queues whole messages for the child. It never waits.
func (c *child) send(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unwritten) > maxUnread {
		return errors.New("it does not read its input")
	}
	if !c.writing {
		data = data[tryWrite(c.stdin, data):]
	}
	if len(data) > 0 {
		c.unwritten, c.writing = append(c.unwritten, data...), true
		signal(c.toWrite)
	}
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// write sends what did not fit in the pipe at once.
func (c *child) write() {
	var data []byte
	for {
		c.mu.Lock()
		data, c.unwritten = c.unwritten, data[:0]
		c.writing = len(data) > 0
		c.mu.Unlock()
		if len(data) == 0 {
			select {
			case <-c.stopping:
				return
			case <-c.toWrite:
			}
		} else if _, err := c.stdin.Write(data); err != nil {
			return // it shows as the end of the child's output, or as silence
		}
	}
}

// report deals with the commands that only inform.
func (c *child) report(m *message) {
	if c.quiet.Load() {
		return
	}
	switch m.command {
	case "log":
		level := slog.LevelInfo
		switch m.level {
		case int64(0), int64(1):
			level = slog.LevelDebug
		case int64(3):
			level = slog.LevelWarn
		case int64(4):
			level = slog.LevelError
		}
		c.log.Log(context.Background(), level, "the child logs", "text", m.text)
	case "error":
		c.log.Error("the child reports an error", "text", m.text)
		text := fmt.Sprint(m.text)
		c.mu.Lock()
		c.lastError = text[max(0, len(text)-stderrKept):]
		c.mu.Unlock()
	case "metrics":
		c.log.Debug("the child reports a metric", "name", m.name, "value", m.params)
	}
}

// takeError returns the last error that the child reported since the previous call.
func (c *child) takeError() (text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	text, c.lastError = c.lastError, ""
	return text
}

func (c *child) copyStderr() {
	defer close(c.stderrEnded)
	for lines := bufio.NewReaderSize(c.stderr, stderrKept); ; {
		line, err := lines.ReadSlice('\n')
		c.mu.Lock()
		c.tail = append(c.tail, line...)
		c.tail = c.tail[max(0, len(c.tail)-stderrKept):]
		c.mu.Unlock()
		if text := strings.TrimRight(string(line), "\r\n"); text != "" && !c.quiet.Load() {
			c.log.Info("the child's standard error", "text", text)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// stop ends the child and all that it started, after closing its input and waiting for up to grace.
func (c *child) stop(grace time.Duration) {
	c.stopOnce.Do(func() {
		close(c.stopping)
		if grace > 0 {
			c.quiet.Store(true)
			closeAll(c.stdin)
			await(c.exited, grace)
		}
		c.kill()
		_ = c.cmd.Process.Kill() // in case it has left its group
		await(c.exited, lastWords)
		await(c.stderrEnded, lastWords)
		c.release()
	})
}

// condemn stops the child, and returns the cause with all that helps to explain it.
func (c *child) condemn(cause error) error {
	if errors.Is(cause, io.EOF) {
		if cause = errors.New("it closed its output"); await(c.exited, lastWords) {
			cause = fmt.Errorf("it ended with %s", c.cmd.ProcessState)
		}
	}
	c.stop(0)
	err := fmt.Errorf("the child %q: %w", c.cmd.Args, cause)
	if text := c.takeError(); text != "" {
		err = fmt.Errorf("%w; it had reported: %s", err, text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if text := strings.TrimSpace(string(c.tail)); text != "" {
		err = fmt.Errorf("%w; its standard error ends: %s", err, text)
	}
	return err
}
