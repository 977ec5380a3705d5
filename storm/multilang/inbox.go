package multilang

import (
	"sync"
	"time"
)

const (
	// gatherPause lets a bolt's output collect, since being woken for each message would slow both sides down.
	gatherPause = time.Millisecond
	// Reading stops while this many bytes of messages wait for the task.
	maxInbox = 1 << 20
)

// An inbox holds what a child has said until its task takes it.
type inbox struct {
	mu       sync.Mutex
	messages []message
	size     int
	err      error // why there will be no more

	taken   []message
	emptied chan struct{}
}

// put reports whether the inbox was empty, and whether it is now full.
func (in *inbox) put(m *message, err error) (wasEmpty, full bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	wasEmpty = len(in.messages) == 0
	if in.err = err; err == nil {
		in.messages, in.size = append(in.messages, *m), in.size+m.size
	}
	return wasEmpty, in.size >= maxInbox
}

// take returns the messages, which are good until the next call, and the child's fault if one comes after them.
func (in *inbox) take() ([]message, error) {
	clear(in.taken)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages, in.taken, in.size = in.taken[:0], in.messages, 0
	signal(in.emptied)
	return in.taken, in.err
}

// read fills the inbox until the child's output ends or is at fault, and calls notify when there is news.
//
// A bolt passes prepare, which sees each emit first and returns any answer to it. Its child waits for nothing else, so its
// messages are gathered for a moment.
func (c *child) read(notify func(), prepare func(*message) ([]byte, error)) {
	r, lastAsked := newReader(c.stdout), time.Time{}
	var answers []byte
	for gathered := 0; ; {
		m, err := r.next()
		if c.report(&m); prepare != nil && m.command == "emit" {
			var answer []byte
			answer, err = prepare(&m)
			answers = append(answers, answer...)
		}
		last := !r.ready() || len(answers) > 4<<10
		if last && err == nil && len(answers) > 0 {
			err, answers, lastAsked = c.send(answers), answers[:0], time.Now()
		}
		wasEmpty, full := c.inbox.put(&m, err)
		switch {
		case err != nil:
			notify()
			return
		case wasEmpty && prepare != nil:
			time.AfterFunc(gatherPause, notify)
		case wasEmpty:
			notify()
		}
		if full {
			select {
			case <-c.inbox.emptied:
			case <-c.stopping:
				return
			}
		}
		if gathered += m.size; last && prepare != nil {
			if gathered < 16<<10 && time.Since(lastAsked) > time.Second {
				time.Sleep(gatherPause)
			}
			gathered = 0
		}
	}
}
