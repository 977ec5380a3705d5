package spelling

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Float reads a finite number.
func (st *Style) Float(s string) (float64, error) {
	plain := s
	if st.Mark != Point || !Plain(s) {
		var err error
		if plain, err = st.number(s, st.AssumePoint); err != nil {
			return 0, err
		}
	}
	f, err := strconv.ParseFloat(plain, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is out of range", Quote(s))
	}
	return f, nil
}

// Int reads a whole number that fits in so many bits.
func (st *Style) Int(s string, bits int) (int64, error) { return whole(st, s, bits, strconv.ParseInt) }

// Uint reads a whole number without a sign that fits in so many bits.
func (st *Style) Uint(s string, bits int) (uint64, error) {
	return whole(st, s, bits, strconv.ParseUint)
}

func whole[N any](st *Style, s string, bits int, parse func(string, int, int) (N, error)) (N, error) {
	n, err := parse(s, 10, bits)
	if err == nil {
		return n, nil
	}
	plain, err := st.number(s, false)
	if err != nil {
		return n, err
	}
	// An exponent is refused, since that is how a spreadsheet rounds away the last digits of an id.
	digits, fraction, _ := strings.Cut(plain, ".")
	if strings.Trim(fraction, "0") != "" || strings.ContainsAny(digits, "eE") {
		return n, fmt.Errorf("%s is not a whole number written in full", Quote(s))
	}
	if n, err = parse(digits, 10, bits); err != nil {
		return n, fmt.Errorf("%s is out of range", Quote(s))
	}
	return n, nil
}

// Plain reports whether s is digits, with at most a minus before them and a point among them.
func Plain(s string) bool {
	before, after, point := strings.Cut(strings.TrimPrefix(s, "-"), ".")
	return allDigits(before) && (!point || allDigits(after))
}

func allDigits(s string) bool {
	for i := range len(s) {
		if s[i]-'0' > 9 {
			return false
		}
	}
	return s != ""
}

// MarkOf gives the decimal mark that s proves, if any.
func MarkOf(s string) Choice { return markOf(readings(s)) }

func markOf(point, comma string) Choice {
	switch {
	case point != "" && comma == "":
		return Point
	case point == "" && comma != "":
		return Comma
	}
	return Unknown
}

// number respells s for strconv.
func (st *Style) number(s string, assumePoint bool) (string, error) {
	point, comma := readings(s)
	if point == comma {
		if point == "" {
			return "", fmt.Errorf("%s is not a number", Quote(s))
		}
		return point, nil
	}
	proven := markOf(point, comma)
	assumePoint = assumePoint && Plain(s)
	mark := st.settle(&st.Mark, proven == Unknown && !assumePoint)
	if mark == Unknown && proven == Unknown && assumePoint {
		mark = Point
		if st.Survey != nil {
			st.Mark = Point // so that a later decimal comma is reported
		}
	}
	if mark == Unknown || mark == Mixed {
		mark = proven
	}
	switch {
	case mark == Unknown:
		return "", &AmbiguousError{s, fmt.Sprintf("it is %s with a decimal point and %s with a decimal comma; set DecimalMark", point, comma)}
	case proven != Unknown && proven != mark:
		return "", fmt.Errorf("%s is not a number where the decimal mark is %q; see DecimalMark", Quote(s), rune(mark))
	case mark == Point:
		return point, nil
	}
	return comma, nil
}

// readings gives s under a decimal point and under a decimal comma, or "" where it is no number.
func readings(s string) (point, comma string) {
	if allDigits(s) {
		return s, s
	}
	sign := ""
	if len(s) > 2 && s[0] == '(' && s[len(s)-1] == ')' { // as accountants write a loss
		sign, s = "-", s[1:len(s)-1]
	} else if rest, ok := strings.CutPrefix(s, "-"); ok {
		sign, s = "-", rest
	} else if rest, ok := strings.CutPrefix(s, "\u2212"); ok {
		sign, s = "-", rest
	} else if rest, ok := strings.CutSuffix(s, "-"); ok && !strings.HasSuffix(rest, ",") && !strings.HasSuffix(rest, ".") { // 5,- is five
		sign, s = "-", rest
	} else {
		s = strings.TrimPrefix(s, "+")
	}
	exponent := ""
	if i := strings.IndexAny(s, "eE"); i >= 0 {
		s, exponent = s[:i], s[i:]
		if _, err := strconv.Atoi(exponent[1:]); err != nil {
			return "", ""
		}
	}
	under := func(mark string, grouped *regexp.Regexp) string {
		digits, fraction, _ := strings.Cut(s, mark)
		switch {
		case fraction != "" && !allDigits(fraction):
			return ""
		case digits == "" && fraction != "":
			digits = "0"
		case allDigits(digits):
		case exponent == "" && grouped.MatchString(digits):
			digits = strings.Map(keepDigit, digits)
		default:
			return ""
		}
		if fraction == "" {
			return sign + digits + exponent
		}
		return sign + digits + "." + fraction + exponent
	}
	return under(".", groupedForPoint), under(",", groupedForComma)
}

const spacedGroups = `[1-9]\d{0,2}([ '\x{2019}\x{a0}\x{202f}\x{2009}]\d{3})+`

var (
	groupedForPoint = regexp.MustCompile(`^([1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|` + spacedGroups + `)$`)
	groupedForComma = regexp.MustCompile(`^([1-9]\d{0,2}(\.\d{3})+|` + spacedGroups + `)$`)
)

func keepDigit(r rune) rune {
	if r < '0' || r > '9' {
		return -1
	}
	return r
}
