package spelling

import (
	"testing"
	"time"
)

func TestNumbers(t *testing.T) {
	for s, want := range map[string]float64{
		"1.5": 1.5, "1,5": 1.5, "0,125": 0.125, ".5": 0.5, "1,234.5": 1234.5, "1.234,5": 1234.5, "1.234.567": 1234567, "12,34,567": 1234567,
		"1'234.5": 1234.5, "1\u202f234,5": 1234.5, "\u22123": -3, "(2.5)": -2.5, "2.5-": -2.5, "1E3": 1000, "1,5e-1": 0.15, "1234,567": 1234.567,
	} {
		if got, err := new(Style).Float(s); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", s, got, err, want)
		}
	}
	for _, s := range []string{"", ".", "-", "1,234", "1.234", "1,23,4", "1 2", "0x10", "1_0", "NaN", "Inf", "1e999", "--1", "5,-", "5%", "$5", "1e"} {
		if got, err := new(Style).Float(s); err == nil {
			t.Errorf("%q was read as %v", s, got)
		}
	}
}

func TestTimes(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-04-03T00:00:00Z": {"2026-04-03", "2026/4/3", "20260403", "3.4.2026", "03.04.26", "3-Apr-26", "Friday, 3rd April 2026", "Apr 3, 2026 12:00 AM"},
		"2026-04-25T15:04:05Z": {
			"2026-04-25 15:04:05", "2026-04-25T17:04:05+02:00", "2026-04-25 10:34:05-0430", "2026-04-25 17:04:05+02", "25/04/2026 15:04:05",
			"4/25/2026, 3:04:05 PM", "Sat, 25 Apr 2026 15:04:05 GMT", "2026-04-25 15:04:05 +0000 UTC",
		},
		"1999-12-31T00:00:00.25Z": {"12/31/99 0:00:00.25"},
	} {
		for _, s := range spellings {
			if got, err := new(Style).Time(s); got.Format(time.RFC3339Nano) != want || err != nil {
				t.Errorf("%q: got %v, %v; want %v", s, got, err, want)
			}
		}
	}
	for _, s := range []string{"", "3/4/2026", "26-04-03", "2026-02-30", "13/13/2026", "46115", "1775174400", "2026-04-03 25:00", "2026-04-03 10:00 EST", "3 Foo 2026"} {
		if got, err := new(Style).Time(s); err == nil {
			t.Errorf("%q was read as %v", s, got)
		}
	}
}
