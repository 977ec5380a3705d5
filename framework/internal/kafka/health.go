package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-stream/freshet/framework/internal/log"
)

// What an error from Kafka leads to is decided here and in three more places:
//   - retry sends a step of a commit again while its coordinator is busy or moving.
//   - explain sorts the errors of a fetch.
//   - reap and leave only save time, so they warn.
//
// Any other error, known or not, loses the connection: the executor joins again and restores, which is always safe.
// If that keeps happening, its Health says so.

// refusals are the errors that only a change of settings or rights would mend. They stop the topology.
var refusals = []error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.InvalidSessionTimeout, kerr.InvalidTransactionTimeout, kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.InvalidTopicException,
	kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp,
	kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType,
}

func refused(err error) bool {
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// lose reports that the connection is of no more use.
func (k *conn) lose(err error) {
	if k.ctx.Err() != nil || k.lost.Swap(true) {
		return
	}
	k.cancel()
	switch {
	case errors.Is(err, kerr.FencedInstanceID) && k.superseded():
		err = log.ErrIdentityTaken
	case refused(err):
		err = fmt.Errorf("%s: %w: %w", k.Component.Name, log.ErrRefused, err)
	case k.Health.note(err) == lossesInARow:
		k.Log.Error("an executor keeps losing its connection, so this runner is not ready", "error", err)
	}
	k.post(log.Event{Kind: log.Lost, Err: err})
}

// superseded reports whether a process that started after this one has our place in the group. So of two with one
// identity just the older exits, and a request to join that arrives late, from this process or a dead one, stops nobody.
func (k *conn) superseded() bool {
	ctx, cancel := context.WithTimeout(context.Background(), sessionTimeout)
	defer cancel()
	group := k.Names.Group(k.Component.Name)
	groups, _ := k.cluster.admin.DescribeGroups(ctx, group) // a rival that is missed now will fence us again
	for _, m := range groups[group].Members {
		// The claim is the latest joiner's, whereas the broker keeps the first one's client id.
		var c claim
		if meta, ok := m.Join.AsConsumer(); ok && instanceOf(m) == k.Instance && json.Unmarshal(meta.UserData, &c) == nil {
			return c.Started > k.cluster.started
		}
	}
	return false
}

// A Health follows one executor through its connections. Any goroutine may use it.
type Health struct {
	mu     sync.Mutex
	losses int
	cause  error
}

const (
	lossesInARow = 3
	// soundAfter is how long a connection must last to end a row of losses.
	soundAfter = 5 * time.Second
)

// note counts a loss, or with nil a sound connection. It returns how many losses there have been in a row.
func (h *Health) note(cause error) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.losses, h.cause = h.losses+1, cause; cause == nil {
		h.losses = 0
	}
	return h.losses
}

// fenced reports whether the last connection was lost to another with its ids.
func (h *Health) fenced() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Is(h.cause, kerr.InvalidProducerEpoch) || errors.Is(h.cause, kerr.ProducerFenced) || errors.Is(h.cause, kerr.FencedInstanceID)
}

// Err returns the latest cause while the executor keeps losing its connection.
func (h *Health) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.losses < lossesInARow {
		return nil
	}
	return h.cause
}
