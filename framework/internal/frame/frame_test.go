package frame

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
)

func text(s string) []byte { return append(binary.AppendVarint(nil, int64(len(s))), s...) }

func frameOf(b *Buffer, fingerprint uint64, mark Mark) []byte {
	data := Begin(nil, fingerprint)
	for s := range b.Sections(3) {
		data = Append(data, s)
	}
	return End(Append(data, Section{Task: 3, Mark: mark}))
}

func TestAnotherAvroLibraryReadsWhatIsLeftAfterRewinds(t *testing.T) {
	codec, err := goavro.NewCodec(Schema(`"string"`))
	if err != nil {
		t.Fatal(err)
	}
	type tuple struct {
		time  int64
		value string
	}
	var b Buffer
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var want, got []tuple
		for range rng.IntN(40) {
			point, kept := b.Point(), len(want)
			for range rng.IntN(4) {
				want = append(want, tuple{rng.Int64N(2000) - 1000, strings.Repeat("x", rng.IntN(1<<rng.IntN(18)))})
				b.Add(want[len(want)-1].time, text(want[len(want)-1].value))
			}
			if rng.IntN(3) == 0 {
				b.Rewind(point)
				want = want[:kept]
			}
		}
		mark := Mark{Watermark: -5, State: Idle, Loaded: true}
		data := frameOf(&b, codec.Rabin, mark)
		b.Reset()
		native, _, err := codec.NativeFromSingle(data)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, s := range native.(map[string]any)["sections"].([]any) {
			time := s.(map[string]any)["time"].(int64)
			for _, v := range s.(map[string]any)["tuples"].([]any) {
				time += v.(map[string]any)["delta"].(int64)
				got = append(got, tuple{time, v.(map[string]any)["value"].(string)})
			}
		}
		_, sections, err := Parse(nil, data)
		if err != nil || !slices.Equal(got, want) || sections[len(sections)-1].Mark != mark {
			t.Fatalf("seed %d: %d tuples, want %d; error %v", seed, len(got), len(want), err)
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	var b Buffer
	b.Add(1, text("a"))
	good := frameOf(&b, 7, Mark{})
	newer := slices.Clone(good)
	newer[10] = 4
	for data, want := range map[string]string{"hello, world": "not a frame", string(newer): "version 2", string(good) + "x": "corrupt"} {
		if _, _, err := Parse(nil, []byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q", data, err, want)
		}
	}
	for size := range good {
		if _, _, err := Parse(nil, good[:size]); err == nil {
			t.Errorf("the first %d bytes of a frame passed for one", size)
		}
	}
}

func FuzzParse(f *testing.F) {
	var b Buffer
	b.Add(1, text("a"))
	f.Add(frameOf(&b, 7, Mark{State: Ended}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, sections, _ := Parse(nil, data)
		for _, s := range sections {
			if s.Count > len(s.Tuples) || s.Count < 0 || s.Task < 0 {
				t.Errorf("accepted %+v", s)
			}
		}
	})
}
