package multilang_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// roleVariable makes this binary a child. What the child does goes in the file that journalVariable names.
const roleVariable, journalVariable = "MULTILANG_ROLE", "MULTILANG_JOURNAL"

// forever outlasts any wait in a test.
const forever = 3 * time.Minute

func TestMain(m *testing.M) {
	switch role := os.Getenv(roleVariable); role {
	case "":
		os.Exit(m.Run())
	case "sleeper":
		time.Sleep(forever)
	case "runner":
		runUntilKilled()
	default:
		(&puppet{role: role, in: bufio.NewReader(os.Stdin)}).run()
	}
}

type object = map[string]any

// A puppet is a child that does as its role and its tuples say.
type puppet struct {
	role      string
	in        *bufio.Reader
	handshake json.RawMessage
	backlog   []json.RawMessage
	kept      []order
}

// An order is a tuple for a bolt, or a command for a spout.
type order struct {
	Command, Comp, Stream string
	ID                    json.RawMessage
	Task                  int
	Tuple                 []json.RawMessage
}

func (p *puppet) read() json.RawMessage {
	line, err := p.in.ReadBytes('\n')
	if end, _ := p.in.ReadString('\n'); err != nil || end != "end\n" {
		note("eof")
		os.Exit(0)
	}
	return line
}

func say(m object) { fmt.Printf("%s\nend\n", must(json.Marshal(m))) }

func note(words ...any) {
	f := must(os.OpenFile(os.Getenv(journalVariable), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	must(fmt.Fprintln(f, words...))
	_ = f.Close()
}

// first notes an event, and reports whether no child has before.
func first(event string) bool {
	journal, _ := os.ReadFile(os.Getenv(journalVariable))
	note(event)
	return !strings.Contains(string(journal), event+"\n")
}

func (p *puppet) emit(m object) (tasks json.RawMessage) {
	m["command"] = "emit"
	for say(m); m["task"] == nil && m["need_task_ids"] != false; p.backlog = append(p.backlog, tasks) {
		if tasks = p.read(); tasks[0] == '[' {
			return tasks
		}
	}
	return nil
}

func (p *puppet) run() {
	p.handshake = p.read()
	var setup struct{ PidDir string }
	must(0, json.Unmarshal(p.handshake, &setup))
	must(0, os.WriteFile(filepath.Join(setup.PidDir, strconv.Itoa(os.Getpid())), nil, 0o600))
	note("start", os.Getpid())
	if p.role == "mute" {
		time.Sleep(forever)
	}
	say(object{"pid": os.Getpid()})
	if p.role == "broken" {
		fmt.Fprintln(os.Stderr, "no such model")
		os.Exit(4)
	}
	for next := 0; ; {
		if len(p.backlog) == 0 {
			p.backlog = append(p.backlog, p.read())
		}
		var o order
		must(0, json.Unmarshal(p.backlog[0], &o))
		switch p.backlog = p.backlog[1:]; {
		case o.Command != "":
			p.spout(o, &next)
			say(object{"command": "sync"})
		case o.Stream == "__heartbeat" && o.Task == -1:
			say(object{"command": "sync"})
		case o.Stream == "__tick" && o.Comp == "__system":
			for _, kept := range p.kept {
				p.echo(kept)
			}
			p.kept = nil
			say(object{"command": "ack", "id": o.ID})
		default:
			p.bolt(o)
		}
	}
}

// spout emits the numbers 0 to 4, and again each that fails.
func (p *puppet) spout(o order, next *int) {
	switch o.Command {
	case "next":
		if *next == 2 && p.role == "frail" && first("death") {
			fmt.Println("oops")
		}
		if *next < 5 {
			note("emit", *next)
			p.emit(object{"tuple": []any{*next}, "id": *next})
			*next++
		}
	case "fail":
		note("fail", string(o.ID))
		p.emit(object{"tuple": []any{o.ID}, "id": o.ID})
	default:
		note(o.Command, string(o.ID))
	}
}

func (p *puppet) echo(o order) {
	p.emit(object{"tuple": o.Tuple, "anchors": []any{o.ID}, "need_task_ids": false})
	say(object{"command": "ack", "id": o.ID})
}

func (p *puppet) bolt(o order) {
	var text string
	_ = json.Unmarshal(o.Tuple[0], &text) // other values are echoed
	switch verb, _, _ := strings.Cut(text, " "); verb {
	case "keep":
		note(text)
		p.kept = append(p.kept, o)
		return
	case "slow":
		time.Sleep(30 * time.Millisecond)
		fallthrough
	case "ignore":
		note(text)
		return
	case "fail", "failonce":
		if first(text) || verb == "fail" {
			say(object{"command": "error", "msg": "not today"})
			say(object{"command": "fail", "id": o.ID})
			return
		}
	case "die", "dieonce":
		if first(text) || verb == "die" {
			fmt.Fprintln(os.Stderr, "last words")
			os.Exit(3)
		}
	case "hang":
		time.Sleep(forever)
	case "spawn":
		cmd := exec.Command(must(os.Executable()))
		cmd.Env = append(os.Environ(), roleVariable+"=sleeper")
		must(0, cmd.Start())
		note("start", cmd.Process.Pid)
		time.Sleep(forever)
	case "print":
		fmt.Print(strings.TrimPrefix(text, "print "))
	case "huge":
		o.Tuple[0] = must(json.Marshal(strings.Repeat("x", 1<<20)))
	case "handshake":
		o.Tuple[0] = p.handshake
	case "origin":
		o.Tuple[0] = must(json.Marshal([]any{o.Comp, o.Stream, o.Task}))
	case "trace":
		o.Tuple[0] = p.emit(object{"tuple": []any{text}, "stream": "side", "anchors": o.ID})
	case "direct":
		p.emit(object{"tuple": []any{text}, "stream": "aimed", "task": must(strconv.Atoi(text[len("direct "):]))})
	case "chat":
		say(object{"command": "log", "msg": "a warning", "level": 3})
		say(object{"command": "metrics", "name": "widgets", "params": 7})
		say(object{"command": "error", "msg": "a mishap"})
		say(object{"command": "novelty"})
		fmt.Fprintln(os.Stderr, "an aside")
	}
	p.echo(o)
}
