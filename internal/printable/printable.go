// Package printable keeps users' text on one line, and a terminal from obeying it.
package printable

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Append spells control characters other than tab as JSON does, so that a line of JSON keeps its meaning.
func Append(dst, text []byte) []byte {
	plain := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c <= '~' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		broken := r == utf8.RuneError && size == 1
		if broken || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			switch dst, plain = append(dst, text[plain:i]...), i+size; {
			case broken:
				dst = fmt.Appendf(dst, `\x%02x`, text[i])
			case r == '\n':
				dst = append(dst, `\n`...)
			default:
				dst = fmt.Appendf(dst, `\u%04x`, r)
			}
		}
		i += size
	}
	return append(dst, text[plain:]...)
}

// Lines is Append for text whose line breaks stay. Bytes that are not UTF-8 become U+FFFD, which JSON allows too.
func Lines(text string) string {
	lines := strings.Split(strings.ToValidUTF8(text, "\ufffd"), "\n")
	for i, line := range lines {
		lines[i] = string(Append(nil, []byte(line)))
	}
	return strings.Join(lines, "\n")
}
