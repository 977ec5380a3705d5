package flux

import (
	"cmp"
	"encoding/json"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Permissions are what a runner lets submitted topologies do outside Kafka. The zero value allows nothing.
type Permissions struct {
	// Commands may be run. Each is a whole argument list: words between spaces, or a JSON array.
	Commands []string
	// Config has the keys that may be set for those commands, other than Storm's own; and topology.environment.
	Config []string
	// Read and Write are folders, with all that is below them.
	Read, Write []string
	// Connect and Listen are addresses, as host:port. A host is compared as it is written.
	Connect, Listen []string
}

func (p *Permissions) flags(flags *pflag.FlagSet) {
	for _, f := range []struct {
		list        *[]string
		name, usage string
	}{
		{&p.Commands, "command", "run this whole `command`: words between spaces, or a JSON array"},
		{&p.Config, "config", "set this config `key` for shell components"},
		{&p.Read, "read", "read files in this `folder`"},
		{&p.Write, "write", "write files in this `folder`"},
		{&p.Connect, "connect", "connect to this `host:port`"},
		{&p.Listen, "listen", "listen on this `host:port`"},
	} {
		flags.StringArrayVar(f.list, "allow-"+f.name, *f.list, "let submitted YAML "+f.usage)
	}
}

// refuse does not repeat the setting's value, which may hold a secret.
func (v *Vertex) refuse(setting any, what, flag string) {
	v.Failf(setting, "this runner does not let a submitted topology %s; serve's --allow-%s would", what, flag)
}

func (v *Vertex) permitCommand(command *[]string) {
	if v.submitted && !slices.ContainsFunc(v.loader.Allow.Commands, func(allowed string) bool {
		var words []string
		if json.Unmarshal([]byte(allowed), &words) != nil {
			words = strings.Fields(allowed)
		}
		return slices.Equal(words, *command)
	}) {
		v.refuse(command, "run this command", "command")
	}
}

// permitConfig guards what steers an allowed command: pystorm, for one, writes to the folder that its config names.
func (v *Vertex) permitConfig(key *string) {
	if v.submitted && (*key == confEnvironment || !isStorms(*key)) && !slices.Contains(v.loader.Allow.Config, *key) {
		v.refuse(key, "set "+*key+" for a command", "config")
	}
}

// permitPath returns the path to use, which is the one that was checked.
func (v *Vertex) permitPath(path *string, folders []string, verb string) (string, bool) {
	if !v.submitted {
		return *path, true
	}
	absolute, err := filepath.Abs(*path)
	for _, folder := range folders {
		// By its spelling first, so that nothing outside the folder is even looked at.
		if root, bad := filepath.Abs(folder); err == nil && bad == nil && folder != "" && within(root, absolute) && within(resolve(root), resolve(absolute)) {
			return absolute, true
		}
	}
	v.refuse(path, verb+" this path", verb)
	return "", false
}

func within(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	for rest := ""; ; path, rest = filepath.Dir(path), filepath.Join(filepath.Base(path), rest) {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(real, rest)
		}
		if path == filepath.Dir(path) {
			return filepath.Join(path, rest)
		}
	}
}

func (v *Vertex) permitAddress(setting any, address string, listen bool) bool {
	allowed, what, flag := v.loader.Allow.Connect, "connect to this address", "connect"
	if listen {
		allowed, what, flag = v.loader.Allow.Listen, "listen on this address", "listen"
	}
	if v.submitted && (address == "" || !slices.Contains(allowed, address)) {
		v.refuse(setting, what, flag)
		return false
	}
	return true
}

// Plan and submit hold no secrets and run nothing. They put a placeholder, so such a URL is checked with a host that cannot exist.
const (
	placeholder = "secret"
	unknownHost = "secret.invalid"
)

var (
	defaultPorts = map[string]string{"http": "80", "https": "443"}
	wholeSecret  = regexp.MustCompile(`^\{secret:[^{}]+\}$`)
)

// permitURL returns a URL whose host may be connected to, or nil. All of it may be a secret. A part may not, since errors
// and name lookups would show it.
func (v *Vertex) permitURL(setting *string) *url.URL {
	text := *setting
	if wholeSecret.MatchString(text) {
		text = v.secret(setting)
	} else if strings.Contains(text, "{secret:") {
		v.Failf(setting, "a secret may be a whole URL, and not a part of one; passwords and tokens have properties of their own")
		return nil
	}
	u, err := url.Parse(text)
	switch {
	case text == placeholder && text != *setting && !v.submitted:
		return &url.URL{Scheme: "https", Host: unknownHost}
	case err != nil || u.Host == "":
		v.Failf(setting, "this is not a URL like scheme://host:port/path")
	case v.permitAddress(setting, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme])), false):
		return u
	}
	return nil
}

// postgresURL keeps a submitted URL from naming files or other hosts, and from leaving out what the driver would then take
// from the runner's environment or password file.
func (v *Vertex) postgresURL(setting, password *string) (string, bool) {
	u := v.permitURL(setting)
	if u == nil {
		return "", false
	}
	if u.Host == unknownHost {
		u.Scheme = "postgres"
	}
	if *password != "" {
		u.User = url.UserPassword(u.User.Username(), v.secret(password))
	}
	if !v.submitted {
		return u.String(), true
	}
	query, err := url.ParseQuery(u.RawQuery)
	for _, harmless := range []string{"sslmode", "connect_timeout", "application_name"} {
		query.Del(harmless)
	}
	given, _ := u.User.Password()
	if err != nil || len(query) > 0 || u.Fragment != "" || given == "" || u.User.Username() == "" || len(u.Path) < 2 || !strings.HasPrefix(u.Scheme, "postgres") {
		v.Failf(setting, "a submitted topology must give the user, password, host, port and database, and no parameter but sslmode, connect_timeout and application_name")
		return "", false
	}
	return u.String(), true
}

// secret is a setting with each {secret:NAME} replaced.
func (v *Vertex) secret(setting *string) string {
	if !strings.Contains(*setting, "{secret:") {
		return *setting
	}
	if v.expand == nil {
		v.Failf(setting, "only a runner has secrets")
		return ""
	}
	value, err := v.expand(*setting)
	if err != nil {
		v.Failf(setting, "%v", err)
	}
	return value
}
