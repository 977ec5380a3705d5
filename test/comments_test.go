package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"
)

type declaration struct {
	name       *ast.Ident
	receiver   string // a method's type
	documented bool
}

// declarations lists a file's top-level names. The comment on a group covers all of it.
func declarations(file *ast.File) (all []declaration) {
	for _, d := range file.Decls {
		switch d := d.(type) {
		case *ast.FuncDecl:
			receiver := ""
			if d.Recv != nil {
				receiver = strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*")
			}
			all = append(all, declaration{d.Name, receiver, d.Doc != nil})
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				switch s := spec.(type) {
				case *ast.TypeSpec:
					all = append(all, declaration{s.Name, "", d.Doc != nil || s.Doc != nil})
				case *ast.ValueSpec:
					for _, name := range s.Names {
						all = append(all, declaration{name, "", d.Doc != nil || s.Doc != nil || s.Comment != nil})
					}
				}
			}
		}
	}
	return all
}

func TestExportedNamesHaveComments(t *testing.T) {
	files := token.NewFileSet()
	for _, p := range list(t, `{{.ImportPath}} {{join .GoFiles " "}}`, publicPackages(t)...) {
		described := false
		for _, name := range p[1:] {
			file, err := parser.ParseFile(files, filepath.Join("..", strings.TrimPrefix(p[0], module), name), nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			described = described || file.Doc != nil
			for _, d := range declarations(file) {
				if d.name.IsExported() && (d.receiver == "" || ast.IsExported(d.receiver)) && !d.documented {
					t.Errorf("%s: %s has no comment", files.Position(d.name.Pos()), d.name)
				}
			}
		}
		if !described {
			t.Errorf("package %s has no comment", p[0])
		}
	}
}
