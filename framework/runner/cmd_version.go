package runner

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/freshet-stream/freshet/framework/internal/scaffold"
)

func (c *cli) versionCommand() *cobra.Command {
	cmd := c.command("version", "Print the versions of this program, Freshet and Go", "", 0, 0, "version --json")
	cmd.RunE = func(*cobra.Command, []string) error {
		info, _ := debug.ReadBuildInfo()
		info = cmp.Or(info, new(debug.BuildInfo))
		v := struct {
			Program string `json:"program"`
			Version string `json:"version"`
			Freshet string `json:"freshet"`
			Go      string `json:"go"`
		}{info.Path, cmp.Or(info.Main.Version, "(devel)"), "(devel)", runtime.Version()}
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == scaffold.Module {
				v.Freshet = cmp.Or(cmp.Or(m.Replace, m).Version, v.Freshet)
			}
		}
		c.show(v, func() { c.out.line("%s %s\nFreshet %s\n%s", v.Program, v.Version, v.Freshet, v.Go) })
		return nil
	}
	return c.addJSON(cmd)
}
