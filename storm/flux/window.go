package flux

import (
	"cmp"
	"time"

	"github.com/freshet-stream/freshet/framework/flow"
	"github.com/freshet-stream/freshet/storm/flux/internal/source"
)

type windowSettings struct {
	source.Short
	Size     time.Duration `doc:"The length of tumbling or sliding windows."`
	Slide    time.Duration `doc:"How often a window of that size starts."`
	Gap      time.Duration `doc:"The silence that ends a session."`
	Daily    string        `doc:"A time zone, whose days are the windows."`
	Count    int           `doc:"The number of a key's rows in a window."`
	Every    int           `doc:"After how many rows a window of that count closes."`
	Lateness time.Duration `doc:"How long a window stays open after its end."`
	Early    time.Duration `doc:"How often open windows show on the stream updates."`
	ByClock  bool          `doc:"Go by the time of arrival."`
}

func (v *Vertex) window(s *windowSettings) flow.Window {
	w, kinds := flow.Tumbling(time.Second), 0
	if s.Size != 0 {
		w, kinds = flow.Sliding(s.Size, cmp.Or(s.Slide, s.Size)), kinds+1
	}
	if s.Gap != 0 {
		w, kinds = flow.Session(s.Gap), kinds+1
	}
	if s.Daily != "" {
		w, kinds = flow.Daily(v.zone(&s.Daily)), kinds+1
	}
	if s.Count != 0 {
		w, kinds = flow.SlidingCount(s.Count, cmp.Or(s.Every, s.Count)), kinds+1
	}
	if (kinds != 1 || s.Slide != 0 && s.Size == 0 || s.Every != 0 && s.Count == 0) && !v.undecoded {
		v.Failf(s, "a window has just one of these: size (and slide), gap, daily, count (and every)")
	}
	if s.Lateness != 0 {
		w = w.AllowLateness(s.Lateness)
	}
	if s.Early != 0 {
		w = w.Early(s.Early)
	}
	if s.ByClock {
		w = w.ByClock()
	}
	return w
}
