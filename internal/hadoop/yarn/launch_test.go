package yarn

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// AwkwardWords are exported for the tests on real daemons.
var AwkwardWords = []string{
	"", " two  spaces ", `it's "quoted"`, "$HOME ${HOME} $(false) `false`", `back\slash\`, "line\\\nbreak\r\n",
	`{"cluster":{"worker":["a:1"]}}`, "{{HOME}} {{{x}}}", "<LOG_DIR><CPS><ADD_OPENS>", "* ? ~ ! # & ; | > %s",
	"naïve 数据 🧵", "-n",
}

// runAsNodeManager writes and runs a launch script the way a NodeManager does.
func runAsNodeManager(ctx context.Context, launch Launch, logDir string) error {
	encoded, err := launch.toWire()
	if err != nil {
		return err
	}
	expand := func(text string) string {
		for _, rule := range [][2]string{
			{"<LOG_DIR>", logDir}, {"<CPS>", ":"}, {"<ADD_OPENS>", ""}, {"{{", "$"}, {"}}", ""},
		} {
			text = strings.ReplaceAll(text, rule[0], rule[1])
		}
		return text
	}
	var script strings.Builder
	for _, variable := range encoded.GetEnvironment() {
		script.WriteString("export " + variable.GetName() + `="` + expand(variable.GetValue()) + "\"\n")
	}
	script.WriteString(`exec /bin/bash -c "` + expand(strings.Join(encoded.GetCommand(), " ")) + "\"\n")
	bash := exec.CommandContext(ctx, "bash", "-ec", script.String())
	bash.Dir = logDir
	return bash.Run()
}

func TestWordsSurviveTheLaunchScript(t *testing.T) {
	fragment := rapid.OneOf(rapid.SampledFrom(AwkwardWords), rapid.SampledFrom(strings.Split("{}<>$\\\"'`\n", "")))
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		word := strings.Join(rapid.SliceOfN(fragment, 0, 8).Draw(t, "fragments"), "")
		dir, err := os.MkdirTemp(root, "log dir")
		if err != nil {
			t.Fatal(err)
		}
		err = runAsNodeManager(t.Context(), Launch{
			Args:   []string{"sh", "-c", `printf '%s|' "$#" "$1"; printf %s "$VALUE" >&2`, "sh", word},
			Env:    map[string]string{"VALUE": word},
			Stdout: "both $treams", Stderr: "both $treams",
		}, dir)
		if err != nil {
			t.Fatal(err)
		}
		got, err := os.ReadFile(filepath.Join(dir, "both $treams"))
		if want := "1|" + word + "|" + word; string(got) != want || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestLaunchRefusesWhatYARNWouldCorrupt(t *testing.T) {
	run := []string{"true"}
	ship := func(files ...LocalResource) Launch { return Launch{Args: run, Files: files} }
	for want, launch := range map[string]Launch{
		"no command":             {},
		`argument "a\x00"`:       {Args: []string{"a\x00"}},
		"variable A must be":     {Args: run, Env: map[string]string{"A": "\xff"}},
		"cannot name a variable": {Args: run, Env: map[string]string{"A-B": ""}},
		"YARN overwrites":        {Args: run, Env: map[string]string{"HOME": "/"}},
		"with no folder":         {Args: run, Stderr: "../err"},
		"must stay inside":       ship(LocalResource{Name: "../a", URL: "file:///a"}),
		"uses that name":         ship(LocalResource{Name: "tmp", URL: "file:///a"}),
		"folders with spaces":    ship(LocalResource{Name: "a b/c", URL: "file:///a"}),
		`cannot handle "$"`:      ship(LocalResource{Name: "$a", URL: "file:///a"}),
		`cannot handle "\""`:     ship(LocalResource{Name: "a", URL: `file:///a"`}),
		"must have the form":     ship(LocalResource{Name: "a", URL: "hdfs://host:port/a"}),
		"scheme://authority":     ship(LocalResource{Name: "a", URL: "/a"}),
		"unpacks only":           ship(LocalResource{Name: "a", URL: "file:///a.tar.zst", Archive: true}),
		"two files": ship(LocalResource{Name: "a", URL: "file:///a"},
			LocalResource{Name: "./a", URL: "file:///b"}),
	} {
		_, err := launch.toWire()
		wantError(t, err, want)
	}
}

func TestURLsAreTakenLiterally(t *testing.T) {
	for text, want := range map[string]*wire.Url{
		"file:///a b/100%":     {Scheme: new("file"), Path: new("/a b/100%")},
		"file:/a":              {Scheme: new("file"), Path: new("/a")},
		"hdfs://prod/u@x/a#b?": {Scheme: new("hdfs"), Host: new("prod"), Path: new("/u@x/a#b?")},
		"hdfs://[::1]:8020/a":  {Scheme: new("hdfs"), Host: new("[::1]"), Port: new(int32(8020)), Path: new("/a")},
		"abfs://box@store/a":   {Scheme: new("abfs"), User: new("box"), Host: new("store"), Path: new("/a")},
	} {
		if got, err := urlToWire(text); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestOnlyCachedFilesOutliveTheApplication(t *testing.T) {
	for cached, want := range map[bool]wire.LocalResource_Visibility{
		true: wire.LocalResource_PRIVATE, false: wire.LocalResource_APPLICATION,
	} {
		if got, err := (LocalResource{URL: "file:///a", Cached: cached}).toWire(); err != nil ||
			got.GetVisibility() != want {
			t.Errorf("Cached=%t: got %v, %v; want %v", cached, got, err, want)
		}
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error containing %q", err, want)
	}
}
