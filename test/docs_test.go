package test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// standard are the packages of Go that a fragment may use without an import, as it may Freshet's own.
var standard = []string{"bytes", "cmp", "context", "errors", "fmt", "io", "log", "log/slog", "maps", "math", "math/rand/v2",
	"net/http", "os", "slices", "strconv", "strings", "testing", "time"}

// A checker type-checks the Go blocks of the docs, which need no marking-up. A block with a package clause is a whole file.
// Any other is a fragment: declarations or statements, which may use the names in testdata/given.go. Both may use what
// earlier blocks on the page declare.
type checker struct {
	files    *token.FileSet
	importer types.Importer
	paths    map[string]string // by the package's name
	given    map[string]types.Object
}

// newChecker has only those packages compiled that the text may use.
func newChecker(t *testing.T, text string) *checker {
	c := &checker{files: token.NewFileSet(), paths: map[string]string{}, given: map[string]types.Object{}}
	exports, used := map[string]string{}, slices.DeleteFunc(publicPackages(t), func(p string) bool { return !strings.Contains(text, path.Base(p)+".") })
	for _, p := range list(t, "{{.ImportPath}} {{.Name}} {{.Export}}", slices.Concat([]string{"-export"}, standard, used)...) {
		c.paths[p[1]], exports[p[0]] = p[0], strings.Join(p[2:], " ")
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, errors.New("it is not public, not among the standard ones of docs_test.go, or does not compile")
		}
		return os.Open(exports[path])
	})
	if err := c.check("given.go", 1, read(t, "testdata/given.go"), c.given); err != nil {
		t.Fatal(err)
	}
	return c
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// publicPackages are those that a user's program can import.
func publicPackages(t *testing.T) (paths []string) {
	for _, p := range list(t, "{{.ImportPath}} {{.Name}}", module+"...") {
		if name := strings.TrimPrefix(p[0], module); p[1] != "main" && !under(name, "test") && !slices.Contains(strings.Split(name, "/"), "internal") {
			paths = append(paths, p[0])
		}
	}
	return paths
}

var (
	goBlock       = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
	qualifier     = regexp.MustCompile(`\b([a-z]+)\.[A-Z]`)
)

// parse makes a file of a block. If the block is statements, the file's last declaration is a function that holds them.
func (c *checker) parse(name string, line int, code string, known map[string]types.Object) (file *ast.File, statements bool, err error) {
	placed := fmt.Sprintf("//line %s:%d:1\n%s", path.Base(name), line, code)
	if packageClause.MatchString(code) {
		file, err = parser.ParseFile(c.files, name, placed, 0)
		return file, false, err
	}
	head := "package main\n"
	for _, m := range qualifier.FindAllStringSubmatch(code, -1) {
		if quoted := strconv.Quote(c.paths[m[1]]); c.paths[m[1]] != "" && known[m[1]] == nil && !strings.Contains(head+code, quoted) {
			head += "import " + quoted + "\n"
		}
	}
	if file, err = parser.ParseFile(c.files, name, head+placed, 0); err == nil {
		return file, false, nil
	}
	file, err = parser.ParseFile(c.files, name, head+"func _() (err error) {{\n"+placed+"}; return }", 0)
	return file, true, err
}

// check adds what the block declares to page.
func (c *checker) check(name string, line int, code string, page map[string]types.Object) error {
	file, statements, err := c.parse(name, line, code, page)
	if err != nil {
		return err
	}
	whole, known := packageClause.MatchString(code), map[string]types.Object{}
	if !whole {
		maps.Copy(known, c.given)
	}
	maps.Copy(known, page)
	pkg, declared := types.NewPackage("main", file.Name.Name), topLevel(file)
	for name, object := range known {
		if !slices.Contains(declared, name) {
			pkg.Scope().Insert(object)
		}
	}
	var errs []error
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if whole || !strings.Contains(err.Error(), "and not used") {
			errs = append(errs, err)
		}
	}}
	info := &types.Info{Scopes: map[ast.Node]*types.Scope{}}
	_ = types.NewChecker(&config, c.files, pkg, info).Files([]*ast.File{file}) // errs has them all
	scope := pkg.Scope()
	if statements {
		scope = info.Scopes[file.Decls[len(file.Decls)-1].(*ast.FuncDecl).Body.List[0]]
		declared = scope.Names()
	}
	for _, name := range declared {
		if object := scope.Lookup(name); object != nil {
			page[name] = object
		}
	}
	return errors.Join(errs...)
}

// topLevel returns the names that a file declares, apart from methods.
func topLevel(file *ast.File) (names []string) {
	for _, d := range declarations(file) {
		if d.receiver == "" {
			names = append(names, d.name.Name)
		}
	}
	return names
}

func TestCodeInTheDocsCompiles(t *testing.T) {
	names, _ := filepath.Glob("../docs/*.md") // the pattern is sound
	pages, code := map[string]string{}, ""
	for _, name := range append(names, "../README.md") {
		pages[name] = read(t, name)
		code += strings.Join(goBlock.FindAllString(pages[name], -1), "")
	}
	c := newChecker(t, code)
	for name, text := range pages {
		declared := map[string]types.Object{}
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			if err := c.check(name, 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]], declared); err != nil {
				t.Errorf("%v\n(a name that the text leaves to the reader goes in testdata/given.go)", err)
			}
		}
	}
	for _, wrong := range []string{"topo.NoSuchCall(b)", "b.Tasks(`8`)", "flow.Sum(Order.shop)", "package main\nfunc main() { b.Tasks(8) }"} {
		if c.check("wrong.md", 1, wrong+"\n", map[string]types.Object{}) == nil {
			t.Errorf("this passes: %s", wrong)
		}
	}
}
