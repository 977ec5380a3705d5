package spelling

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	weekday = `(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?`
	ordinal = `(\d\d?)(?:st|nd|rd|th|\.)?`
)

var (
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)$`)
	compact   = regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)()$`)
	yearLast  = regexp.MustCompile(`^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)(.*)$`)
	dayName   = regexp.MustCompile(weekday + ordinal + `[- ]([a-z]{3,9})\.?,?[- ](\d{4}|\d\d)(.*)$`)
	nameDay   = regexp.MustCompile(weekday + `([a-z]{3,9})\.? ` + ordinal + `,? (\d{4})(.*)$`)
	clock     = regexp.MustCompile(`(?i)^(?:T|,? +(?:at )?)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?[ \x{202f}]?([ap]m)?` +
		` ?(?:(Z|UTC|GMT)|([-+])([01]\d)(?::?([0-5]\d))?(?: [a-z]{3,5})?)?$`)
)

// Time reads a date, with or without a time of day, and gives it in UTC.
func (st *Style) Time(s string) (time.Time, error) {
	zone := cmp.Or(st.Zone, time.UTC)
	if st.Layout != "" {
		return st.timeByLayout(s, zone)
	}
	if len(s) >= len(time.DateOnly) && s[4] == '-' {
		layout := time.RFC3339
		if len(s) == len(time.DateOnly) {
			layout = time.DateOnly
		} else if s[10] == ' ' {
			layout = time.DateTime
		}
		if t, err := time.ParseInLocation(layout, s, zone); err == nil {
			return t.UTC(), nil
		}
	}
	year, month, day, rest, err := st.date(s)
	if err != nil {
		return time.Time{}, err
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	t, ok := withClock(date, rest, zone)
	if !ok || int(date.Month()) != month || date.Day() != day {
		return time.Time{}, fmt.Errorf("%s is not a date or time in a known form; see TimeLayout", Quote(s))
	}
	return t.UTC(), nil
}

func (st *Style) timeByLayout(s string, zone *time.Location) (t time.Time, err error) {
	switch st.Layout {
	case "unix":
		seconds, fraction, _ := strings.Cut(s, ".")
		var n int64
		n, err = strconv.ParseInt(seconds, 10, 64)
		if !Plain(s) {
			err = strconv.ErrSyntax
		}
		nanos := int64(nanoseconds(fraction))
		if strings.HasPrefix(s, "-") {
			nanos = -nanos
		}
		t = time.Unix(n, nanos)
	case "unixmilli":
		var n int64
		n, err = strconv.ParseInt(s, 10, 64)
		t = time.UnixMilli(n)
	default:
		t, err = time.ParseInLocation(st.Layout, s, zone)
	}
	if t = t.UTC(); err != nil || t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}, fmt.Errorf("%s is not a time under TimeLayout %q", Quote(s), st.Layout)
	}
	return t, nil
}

// AppendTime writes t so that Time reads it back.
func (st *Style) AppendTime(dst []byte, t time.Time) []byte {
	switch st.Layout {
	case "unix":
		return strconv.AppendInt(dst, t.Unix(), 10)
	case "unixmilli":
		return strconv.AppendInt(dst, t.UnixMilli(), 10)
	}
	return t.In(cmp.Or(st.Zone, time.UTC)).AppendFormat(dst, cmp.Or(st.Layout, time.RFC3339Nano))
}

// date takes the date from the front of s. It gives month 0 if there is none.
func (st *Style) date(s string) (year, month, day int, rest string, err error) {
	for _, form := range []*regexp.Regexp{yearFirst, compact} {
		if m := form.FindStringSubmatch(s); m != nil {
			return atoi(m[1]), atoi(m[2]), atoi(m[3]), m[4], nil
		}
	}
	// With dashes, 26-03-04 may as well begin with its year.
	if m := yearLast.FindStringSubmatch(s); m != nil && (m[2] != "-" || len(m[4]) == 4) {
		day, month = atoi(m[1]), atoi(m[3])
		if day != month && min(day, month) <= 12 {
			var order Choice
			if order, err = st.order(s, m); order == MonthFirst {
				day, month = month, day
			}
		}
		return fullYear(m[4]), month, day, m[5], err
	}
	if m := dayName.FindStringSubmatch(s); m != nil {
		return fullYear(m[3]), monthNamed(m[2]), atoi(m[1]), m[4], nil
	}
	if m := nameDay.FindStringSubmatch(s); m != nil {
		return atoi(m[3]), monthNamed(m[1]), atoi(m[2]), m[4], nil
	}
	return 0, 0, 0, "", nil
}

func (st *Style) order(s string, m []string) (Choice, error) {
	proven := orderOf(m)
	dotted := m[2] == "." // those who write dates with dots put the day first
	order := st.settle(&st.Order, proven == Unknown && !dotted)
	if order == Unknown && proven == Unknown && dotted {
		if st.Survey != nil {
			st.Order = DayFirst
		}
		return DayFirst, nil
	}
	if order == Unknown || order == Mixed {
		order = proven
	}
	if order == Unknown {
		return 0, &AmbiguousError{s, "the day or the month may come first; set DayFirst or MonthFirst"}
	}
	if proven != Unknown && proven != order {
		return 0, fmt.Errorf("%s has its day and month in the other order from the rest; see DayFirst and MonthFirst", Quote(s))
	}
	return order, nil
}

// OrderOf gives the order of day and month that s proves, if any.
func OrderOf(s string) Choice { return orderOf(yearLast.FindStringSubmatch(s)) }

func orderOf(m []string) Choice {
	if m == nil {
		return Unknown
	}
	switch a, b := atoi(m[1]), atoi(m[3]); {
	case a > 12 && a <= 31 && b <= 12:
		return DayFirst
	case b > 12 && b <= 31 && a <= 12:
		return MonthFirst
	}
	return Unknown
}

func withClock(date time.Time, s string, zone *time.Location) (time.Time, bool) {
	y, mo, d := date.Date()
	if s == "" {
		return time.Date(y, mo, d, 0, 0, 0, 0, zone), true
	}
	m := clock.FindStringSubmatch(s)
	if m == nil {
		return date, false
	}
	hour := atoi(m[1])
	if hour > 23 || m[5] != "" && hour > 12 {
		return date, false
	}
	if m[5] != "" {
		hour %= 12
		if strings.EqualFold(m[5], "pm") {
			hour += 12
		}
	}
	if m[6] != "" || m[7] != "" {
		zone = time.FixedZone("", atoi(m[7]+m[8])*3600+atoi(m[7]+m[9])*60)
	}
	return time.Date(y, mo, d, hour, atoi(m[2]), atoi(m[3]), nanoseconds(m[4]), zone), true
}

func nanoseconds(fraction string) int { return atoi((fraction + "000000000")[:9]) }

// fullYear puts two-digit years in 1969 to 2068, as package time does.
func fullYear(s string) int {
	if len(s) == 2 {
		return 1969 + (atoi(s)+31)%100
	}
	return atoi(s)
}

func monthNamed(s string) int {
	for m := time.January; m <= time.December; m++ {
		if name := m.String(); len(s) <= len(name) && strings.EqualFold(name[:len(s)], s) {
			return int(m)
		}
	}
	return 0
}

// atoi reads digits that a pattern has matched. A part that was left out is 0.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
