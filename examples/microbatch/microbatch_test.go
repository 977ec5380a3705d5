package microbatch_test

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/freshet-stream/freshet/examples/microbatch"
	"github.com/freshet-stream/freshet/framework/runner"
)

func TestABatchIsCountedWithNoFurtherInput(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	printed, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	was, done := os.Stdout, make(chan error, 1)
	os.Stdout = stdout
	go func() {
		done <- runner.Run(ctx, runner.Config{Settings: map[string]string{"address": server.Addr().String()}}, microbatch.Topology)
		_, _ = stdout.Close(), server.Close()
	}()
	defer func() {
		if stop(); <-done != nil {
			t.Error("the runner failed")
		}
		os.Stdout = was
	}()
	conn, err := server.Accept()
	if err == nil {
		_, err = fmt.Fprintln(conn, "to be or not to be")
	}
	if err != nil {
		t.Fatal(err)
	}
	got, want := map[string]int{}, map[string]int{"to": 2, "be": 2, "or": 1, "not": 1}
	for lines := bufio.NewScanner(printed); len(got) < len(want) && lines.Scan(); {
		fields := strings.Fields(lines.Text())
		got[fields[2]], _ = strconv.Atoi(fields[3])
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
