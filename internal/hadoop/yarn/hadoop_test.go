//go:build hadoop

package yarn_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

const testTimeout = 2 * time.Minute

var (
	smallContainer = yarn.Resources{MemoryMB: 256, VCores: 1}
	wholeNode      = yarn.Resources{MemoryMB: 256, VCores: 1, GPUs: 2}
)

// sandbox is a connection to the real daemons of scripts/sandbox.
type sandbox struct {
	*yarn.Client
	t    *testing.T
	ctx  context.Context
	conf hadoopconf.Conf
}

func loadConf(dir string) (hadoopconf.Conf, error) {
	return hadoopconf.Load(filepath.Join(dir, "core-site.xml"), filepath.Join(dir, "yarn-site.xml"))
}

func connect(t *testing.T) sandbox {
	t.Helper()
	// These tests must never find their way to a cluster that the machine happens to be set up for.
	conf, err := loadConf(os.Getenv("HADOOP_CONF_DIR"))
	if err != nil || conf.Get("yarn.resourcemanager.hostname") != "127.0.0.1" {
		t.Fatalf(`HADOOP_CONF_DIR is not a sandbox's (%v); run scripts/sandbox up && eval "$(scripts/sandbox env)"`,
			err)
	}
	client, err := yarn.NewClient(conf, identity.User{Name: "trainer"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return sandbox{client, t, ctx, conf}
}

func (s sandbox) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// submission returns an application that is killed when the test ends.
func (s sandbox) submission(launch yarn.Launch) yarn.Submission {
	s.t.Helper()
	id, _, err := s.NewApplication(s.ctx)
	s.check(err)
	s.t.Cleanup(func() {
		if err := s.Kill(context.Background(), id); err != nil && !errors.Is(err, yarn.ErrUnknownApplication) {
			s.t.Error(err)
		}
	})
	return yarn.Submission{
		ID: id, Name: s.t.Name(), Type: "TEST", Tags: []string{"go-test"},
		Resources: smallContainer, Launch: launch, MaxAttempts: 1,
	}
}

// master returns an application whose master is this test binary, in one of the roles.
func (s sandbox) master(role string, args ...string) yarn.Submission {
	s.t.Helper()
	self, err := os.Executable()
	s.check(err)
	binary, err := localFile("master", self)
	s.check(err)
	return s.submission(yarn.Launch{
		Files:  []yarn.LocalResource{binary},
		Args:   append([]string{"./master"}, args...),
		Env:    map[string]string{roleVariable: role, "HADOOP_CONF_DIR": os.Getenv("HADOOP_CONF_DIR")},
		Stdout: "stdout", Stderr: "stderr",
		Credentials: &credentials.Credentials{Secrets: map[string][]byte{"job": []byte(jobSecret)}},
	})
}

func (s sandbox) submit(submission yarn.Submission) yarn.ApplicationID {
	s.t.Helper()
	s.check(s.Submit(s.ctx, submission))
	return submission.ID
}

func (s sandbox) await(id yarn.ApplicationID, reached func(yarn.State) bool) yarn.Report {
	s.t.Helper()
	for {
		report, err := s.Report(s.ctx, id)
		s.check(err)
		if reached(report.State) || report.State.Ended() {
			return report
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s sandbox) runRole(role string, args ...string) yarn.ApplicationID {
	s.t.Helper()
	id := s.submit(s.master(role, args...))
	s.awaitSuccess(id, role)
	return id
}

func (s sandbox) awaitSuccess(id yarn.ApplicationID, role string) {
	s.t.Helper()
	report := s.await(id, yarn.State.Ended)
	if report.State != yarn.StateFinished || report.FinalStatus != yarn.FinalSucceeded ||
		report.Diagnostics != "ran "+role {
		s.t.Fatalf("%s ended as %+v", id, report)
	}
}

func (s sandbox) wantError(err error, want string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\tat ") {
		s.t.Fatalf("got %v, want an error with %q and no stack trace", err, want)
	}
	s.t.Log(err)
}

func TestHadoopDescribesItself(t *testing.T) {
	s := connect(t)
	_, maximum, err := s.NewApplication(s.ctx)
	s.check(err)
	if want := (yarn.Resources{MemoryMB: 8192, VCores: 8, GPUs: 2}); maximum != want {
		t.Errorf("the largest container is %v, want %v", maximum, want)
	}
	types, err := s.ResourceTypes(s.ctx)
	s.check(err)
	if !slices.Contains(types, yarn.GPUResourceType) {
		t.Errorf("the resource types are %q", types)
	}
}

func TestHadoopRunsAGPUContainer(t *testing.T) {
	s, dir := connect(t), t.TempDir()
	s.check(os.WriteFile(filepath.Join(dir, "member"), []byte("unpacked"), 0o644))
	s.check(exec.CommandContext(t.Context(), "tar", "-C", dir, "-czf", filepath.Join(dir, "files.tar.gz"), "member").
		Run())
	id := s.runRole("run", dir)

	for name, want := range map[string]string{
		"args":   strings.Join(yarn.AwkwardWords, "\x00") + "\x00",
		"env":    strings.Join(yarn.AwkwardWords, " "),
		"member": "unpacked",
	} {
		got, err := os.ReadFile(filepath.Join(dir, name+".seen"))
		s.check(err)
		if string(got) != want {
			t.Errorf("the container's %s:\n got %q\nwant %q", name, got, want)
		}
	}
	tokens, err := os.ReadFile(filepath.Join(dir, "tokens.seen"))
	s.check(err)
	if !strings.Contains(string(tokens), jobSecret) || strings.Contains(string(tokens), "YARN_AM_RM_TOKEN") {
		t.Errorf("the container's token file is %q; want the job's secret and not the master's token", tokens)
	}

	// The NodeManager uploads logs some time after the application ends.
	for {
		logs, err := exec.CommandContext(s.ctx, "yarn", "logs", "-applicationId", id.String(), "-log_files",
			"task.out").
			CombinedOutput()
		if strings.Contains(string(logs), "\nsaid on stdout\n") && strings.Contains(string(logs), "AGGREGATED") {
			break
		}
		if s.ctx.Err() != nil || errors.Is(err, exec.ErrNotFound) {
			t.Fatalf("yarn logs: %v\n%s", err, logs)
		}
	}
}

func TestHadoopReleasesContainers(t *testing.T) {
	connect(t).runRole("release")
}

func TestHadoopCancelsAnAsk(t *testing.T) {
	connect(t).runRole("cancel")
}

func TestHadoopRefusesAnOversizedAsk(t *testing.T) {
	connect(t).runRole("oversize")
}

func TestHadoopKills(t *testing.T) {
	s := connect(t)
	id := s.submit(s.master("idle"))
	report := s.await(id, func(state yarn.State) bool { return state == yarn.StateRunning })
	if report.State != yarn.StateRunning || report.Attempt != 1 || !strings.Contains(report.TrackingURL, id.String()) {
		t.Fatalf("before the kill: %+v", report)
	}
	s.check(s.Kill(s.ctx, id))
	report, err := s.Report(s.ctx, id)
	s.check(err)
	if report.State != yarn.StateKilled || report.FinalStatus != yarn.FinalKilled ||
		!strings.Contains(report.Diagnostics, "trainer") {
		t.Errorf("after the kill: %+v", report)
	}
}

func TestHadoopReportsAMasterThatCrashes(t *testing.T) {
	s := connect(t)
	submission := s.submission(yarn.Launch{Args: []string{"sh", "-c", "echo last words >&2; exit 9"}, Stderr: "stderr"})
	submission.MaxAttempts = 2
	s.check(s.Submit(s.ctx, submission))
	report := s.await(submission.ID, yarn.State.Ended)
	if report.State != yarn.StateFailed || report.Attempt != 2 || !strings.Contains(report.Diagnostics, "last words") {
		t.Errorf("got %+v", report)
	}
}

func TestHadoopRefusesSubmissions(t *testing.T) {
	s := connect(t)
	submission := s.submission(yarn.Launch{Args: []string{"true"}})
	submission.Queue = "nowhere"
	s.wantError(s.Submit(s.ctx, submission), "unknown queue: nowhere")

	submission = s.submission(yarn.Launch{Args: []string{"true"}})
	submission.Resources.MemoryMB = 1 << 20
	s.wantError(s.Submit(s.ctx, submission), "greater than maximum allowed allocation")
}

func TestHadoopDoesNotKnowAnApplication(t *testing.T) {
	s := connect(t)
	_, err := s.Report(s.ctx, yarn.ApplicationID{ClusterTimestamp: 1, Sequence: 1})
	if !errors.Is(err, yarn.ErrUnknownApplication) {
		t.Errorf("got %v, want ErrUnknownApplication", err)
	}
}

func TestHadoopSeesAProxyUser(t *testing.T) {
	s := connect(t)
	client, err := yarn.NewClient(s.conf, identity.User{Name: "guest", RealName: "trainer"})
	s.check(err)
	defer client.Close()
	_, _, err = client.NewApplication(s.ctx)
	s.wantError(err, "trainer is not allowed to impersonate guest")
}
