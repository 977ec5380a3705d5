// Package scaffold writes a new module that uses Freshet.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/template"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/freshet-stream/freshet/framework/internal/plan"
)

// Module is Freshet's own path.
const Module = "github.com/freshet-stream/freshet"

// copyDir is where the new module keeps Freshet. No registry has it, and a Docker build sees nothing outside the module.
const copyDir = "third_party/freshet"

// libraries are the parts of Freshet that a program can import, and what they need.
var libraries = []string{"framework", "connectors", "internal", "partition", "storm"}

//go:embed template
var templates embed.FS

// Made describes a new module.
type Made struct {
	Dir    string `json:"dir"`
	Name   string `json:"name"`
	Module string `json:"module"`
}

// Write makes a module in a folder that is empty or missing. The module's path and Freshet's source folder have defaults.
func Write(dir, path, source string) (*Made, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	made := &Made{Dir: dir, Name: filepath.Base(dir), Module: cmp.Or(path, filepath.Base(dir))}
	if err := errors.Join(plan.CheckName("the folder names the topology, and this is no topology", made.Name), module.CheckImportPath(made.Module)); err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty", dir)
	}
	source, ours, err := findSource(source)
	if err != nil {
		return nil, err
	}
	// All is read before anything is written, since the new folder may lie inside the source.
	files := map[string][]byte{}
	if err := errors.Join(readSource(source, files), render(made, files)); err != nil {
		return nil, err
	}
	files["go.sum"] = files[copyDir+"/go.sum"]
	if files["go.mod"], err = goMod(made.Module, ours); err != nil {
		return nil, err
	}
	for name, data := range files {
		name = filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return nil, err
		}
		if err := os.WriteFile(name, data, 0o666); err != nil {
			return nil, err
		}
	}
	return made, nil
}

func findSource(given string) (string, *modfile.File, error) {
	_, self, _, _ := runtime.Caller(0)
	dir := cmp.Or(given, filepath.Join(self, "..", "..", "..", ".."))
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil || modfile.ModulePath(text) != Module {
		return "", nil, fmt.Errorf("the source of Freshet is not in %s: clone it, and pass that folder as --source", dir)
	}
	parsed, err := modfile.Parse("go.mod", text, nil)
	return dir, parsed, err
}

func readSource(dir string, files map[string][]byte) error {
	source := os.DirFS(dir)
	return fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		top, _, _ := strings.Cut(name, "/")
		wanted := slices.Contains(libraries, top) || slices.Contains([]string{"go.mod", "go.sum", "LICENSE", "NOTICE"}, name)
		switch wanted = wanted && entry.Name() != "testdata" && !strings.HasSuffix(name, "_test.go"); {
		case entry.IsDir() && !wanted:
			return fs.SkipDir
		case entry.Type().IsRegular() && wanted:
			files[copyDir+"/"+name], err = fs.ReadFile(source, name)
		}
		return err
	})
}

func render(made *Made, files map[string][]byte) error {
	all, err := template.ParseFS(templates, "template/*")
	if err != nil {
		return err
	}
	for _, t := range all.Templates() {
		var b bytes.Buffer
		if err := t.Execute(&b, made); err != nil {
			return err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = b.Bytes()
	}
	return nil
}

// goMod requires all that Freshet does, so that the first build needs no go mod tidy.
func goMod(path string, ours *modfile.File) ([]byte, error) {
	f := new(modfile.File)
	err := errors.Join(f.AddModuleStmt(path), f.AddGoStmt(ours.Go.Version), f.AddReplace(Module, "", "./"+copyDir, ""))
	requires := []*modfile.Require{{Mod: module.Version{Path: Module, Version: "v0.0.0"}}}
	for _, r := range ours.Require {
		requires = append(requires, &modfile.Require{Mod: r.Mod, Indirect: true})
	}
	f.SetRequireSeparateIndirect(requires)
	f.Cleanup()
	return modfile.Format(f.Syntax), err
}
