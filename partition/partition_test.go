package partition

import (
	"encoding/hex"
	"testing"
)

// The expected values come from Utils.murmur2 and Utils.toPositive in Kafka's Java client.
func TestAgreesWithJava(t *testing.T) {
	for _, c := range []struct {
		key      string
		hash     uint32
		of8, of7 int
	}{
		{"", 275646681, 1, 2},
		{"f3", 2076479304, 0, 4},
		{"d89c", 4774570, 2, 3},
		{"6f0efb", 988846311, 7, 5},
		{"92f94de8", 430518772, 4, 5},
		{"fccc2c35f0", 1078096385, 1, 2},
		{"e5f12c55dd85", 1972921184, 0, 3},
		{"d5d9bef76808f3", 716077581, 5, 2},
		{"72e5900112b819a7", 1988219054, 6, 3},
		{"ba5bb5f67e1bda28b4", 265856238, 6, 4},
		{"e4aed78db15d7bf2fc0cb4", 31017106, 2, 1},
		{"a99de4ef3bc2b17c8137ad659878f9e9", 751879137, 1, 2},
		{"3df1f658367aca286452474b9ef3765e24e9a8817372cd", 1318320017, 1, 0},
		{"6772c3bcc39f65", 1943707148, 4, 5},
		{"0000000000000001", 2100486060, 4, 1},
		{"fffffee08e04fb35", 212215969, 1, 0},
	} {
		key, err := hex.DecodeString(c.key)
		if err != nil {
			t.Fatal(err)
		}
		if Hash(key) != c.hash || Of(key, 8) != c.of8 || Of(key, 7) != c.of7 || Of(key, 1) != 0 {
			t.Errorf("got %d, %d, %d; want %+v", Hash(key), Of(key, 8), Of(key, 7), c)
		}
	}
}

func BenchmarkOf(b *testing.B) {
	key := make([]byte, 8)
	for b.Loop() {
		Of(key, 8)
	}
}
