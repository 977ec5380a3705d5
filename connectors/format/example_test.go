package format_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/freshet-stream/freshet/connectors/format"
)

func ExampleCSV() {
	type Sale struct {
		Item      string
		UnitPrice float64
	}
	file := strings.NewReader("Sales in April\nItem;Unit price\ntea;1.234,50\nsalt;free\nrice;2,5\n")
	r, err := format.CSV[Sale]().NewReader(file, format.ReadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for {
		var sale Sale
		err := r.Read(&sale)
		if bad, ok := errors.AsType[*format.RowError](err); ok {
			fmt.Println(bad)
		} else if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		} else {
			fmt.Println(sale)
		}
	}
	// Output:
	// {tea 1234.5}
	// line 4: column "UnitPrice": "free" is not a number
	// {rice 2.5}
}
