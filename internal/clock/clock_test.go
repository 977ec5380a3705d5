package clock

import (
	"testing"
	"time"
)

func TestNowGoesOnAfterTheClockIsSetBack(t *testing.T) {
	Skew(time.Hour)
	ahead := Now()
	if ahead.Before(time.Now().Add(time.Minute)) {
		t.Errorf("Now is %s, and has not followed the clock forward", ahead)
	}
	Skew(0)
	time.Sleep(20 * time.Millisecond)
	if gone := Now().Sub(ahead); gone < 5*time.Millisecond {
		t.Errorf("Now has moved by %s in 20 ms", gone)
	}
	if wall := Wall(); !wall.Before(ahead) {
		t.Errorf("Wall is %s, and has not followed the clock back", wall)
	}
}
