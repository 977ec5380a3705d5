package runner

import "testing"

func TestHeadroomFollowsTheLoadWithinTheRoom(t *testing.T) {
	for name, c := range map[string]struct {
		live, rate, room uint64
		want             int
	}{
		"before the first collection": {0, 0, 230, 100},
		"quiet":                       {12, 20, 230, 100},
		"busy":                        {20, 600, 230, 400},
		"busy, up to the room":        {65, 600, 230, 253},
		"busy in a small container":   {60, 600, 120, 100},
		"large":                       {140, 600, 230, 64},
		"past the room":               {5000, 600, 230, 35},
	} {
		if got := headroom(c.live<<20, c.rate<<20, c.room<<20); got != c.want {
			t.Errorf("%s: GOGC is %d, want %d", name, got, c.want)
		}
	}
}
