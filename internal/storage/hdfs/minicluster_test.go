//go:build jars

package hdfs

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// A miniCluster runs testdata/MiniCluster.java: real daemons of HDFS and a KMS, with Hadoop's own client.
type miniCluster struct {
	folder, nameNode string
	commands         io.Writer
	answers          *bufio.Scanner
}

func TestJarsMiniCluster(t *testing.T) {
	mini := startMiniCluster(t)
	t.Run("erasure coding", mini.checkErasureCoding)
	t.Run("storage policies", mini.checkStoragePolicies)
	t.Run("mount tables", mini.checkMountTables)
	t.Run("reads survive faults", mini.checkReadFaults)
	t.Run("writes survive faults", mini.checkWriteFaults)
	t.Run("pinned reads", mini.checkPinnedReads)
	t.Run("ranges", mini.checkRanges)
	t.Run("costs", mini.checkCosts)
	t.Run("default ACLs", mini.checkDefaultACLs)
	t.Run("lost replies", mini.checkLostReplies)
	t.Run("encryption", mini.checkEncryption) // it ends the KMS
}

func startMiniCluster(t *testing.T) *miniCluster {
	jars := os.Getenv("HADOOP_JARS")
	if jars == "" {
		t.Fatal("set HADOOP_JARS to the folder of Hadoop's jars, which `scripts/sandbox fetch` fills")
	}
	mini := &miniCluster{folder: t.TempDir()}
	logging := "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n" +
		"log4j.appender.out.target=System.err\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
	storagetest.Must(t, os.WriteFile(filepath.Join(mini.folder, "log4j.properties"), []byte(logging), 0o600))
	java := exec.CommandContext(t.Context(), "java", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Xmx1g", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+mini.folder, "-cp", mini.folder+":"+jars+"/*",
		"testdata/MiniCluster.java", mini.folder)
	log, err := os.Create(filepath.Join(mini.folder, "log"))
	storagetest.Must(t, err)
	java.Env, java.Stderr = []string{"HADOOP_USER_NAME=hdfs"}, log
	commands, err := java.StdinPipe()
	storagetest.Must(t, err)
	answers, err := java.StdoutPipe()
	storagetest.Must(t, err)
	storagetest.Must(t, java.Start())
	storagetest.Must(t, log.Close())
	t.Cleanup(func() {
		_ = java.Wait()
		if t.Failed() { // the end of the test has killed it
			logged := mini.logged(t)
			t.Logf("the daemons' log ends:\n%s", logged[max(len(logged)-4000, 0):])
		}
	})
	mini.commands, mini.answers = commands, bufio.NewScanner(answers)
	mini.nameNode = mini.answer(t)
	return mini
}

func (mini *miniCluster) logged(t *testing.T) string {
	content, err := os.ReadFile(filepath.Join(mini.folder, "log"))
	storagetest.Must(t, err)
	return string(content)
}

func (mini *miniCluster) command(t *testing.T, words ...any) string {
	t.Helper()
	_, err := fmt.Fprintln(mini.commands, words...)
	storagetest.Must(t, err)
	return mini.answer(t)
}

func (mini *miniCluster) answer(t *testing.T) string {
	t.Helper()
	mini.answers.Scan()
	answer, isOK := strings.CutPrefix(mini.answers.Text(), "ok ")
	if !isOK {
		t.Fatalf("Hadoop says %q", answer)
	}
	return answer
}

func (mini *miniCluster) access(settings ...string) func() (storage.Access, error) {
	conf := hadoopconf.Conf{
		"fs.defaultFS": "hdfs://" + mini.nameNode, "dfs.replication": "2", "dfs.heartbeat.interval": "1",
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		conf[key] = value
	}
	return func() (storage.Access, error) { return storage.Access{Hadoop: conf, User: "trainer"}, nil }
}

// storeWithout cannot reach some DataNodes.
func (mini *miniCluster) storeWithout(t *testing.T, lost ...string) *storage.Store {
	store := loopbackStore(t, mini.access())
	store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if slices.Contains(lost, address) {
			return nil, syscall.ECONNREFUSED
		}
		return storagetest.DialLoopback(ctx, network, address)
	}
	return store
}

func localFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "content")
	storagetest.Must(t, os.WriteFile(name, content, 0o600))
	return name
}

// put writes with Hadoop's client.
func (mini *miniCluster) put(t *testing.T, name string, content []byte, blockBytes int) {
	t.Helper()
	mini.command(t, "put", localFile(t, content), name, blockBytes)
}

func (mini *miniCluster) holders(t *testing.T, name string) []string {
	t.Helper()
	return strings.Fields(mini.command(t, "holders", name))
}

func (mini *miniCluster) checkHadoopReads(t *testing.T, name string, want []byte) {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "copy")
	mini.command(t, "get", name, copied)
	if got, err := os.ReadFile(copied); !bytes.Equal(got, want) || err != nil {
		t.Errorf("Hadoop reads %d bytes of %s, which are not the %d written, %v", len(got), name, len(want), err)
	}
}

func readFrom(ctx context.Context, store *storage.Store, name string, offset int) ([]byte, error) {
	file, err := store.OpenAt(ctx, "hdfs://"+name, int64(offset), 0)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	return io.ReadAll(file)
}

func checkReads(t *testing.T, store *storage.Store, name string, want []byte, offsets ...int) {
	t.Helper()
	for _, offset := range append(offsets, 0) {
		if got, err := readFrom(t.Context(), store, name, offset); !bytes.Equal(got, want[min(offset, len(want)):]) ||
			err != nil {
			t.Errorf("%s, of %d bytes, from %d: got %d bytes that differ, %v", name, len(want), offset, len(got), err)
		}
	}
}

// checkRefuses allows right bytes before the refusal.
func checkRefuses(t *testing.T, store *storage.Store, name string, content []byte, cause string) {
	t.Helper()
	got, err := readFrom(t.Context(), store, name, 0)
	if !bytes.HasPrefix(content, got) {
		t.Errorf("%s: got wrong bytes", name)
	}
	storagetest.WantError(t, err, cause)
}

func writing(content []byte) func(io.Writer) error {
	return func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	}
}

// corrupt changes a byte in at most some of the stored blocks that begin with start.
func (mini *miniCluster) corrupt(t *testing.T, start []byte, replicas int) {
	t.Helper()
	blocks, err := filepath.Glob(filepath.Join(mini.folder, "data*/current/*/current/finalized/*/*/blk_*[0-9]"))
	storagetest.Must(t, err)
	for _, block := range blocks {
		content, _ := os.ReadFile(block) // HDFS may have just deleted it
		if replicas > 0 && bytes.HasPrefix(content, start) {
			content[len(content)/2] ^= 1
			storagetest.Must(t, os.WriteFile(block, content, 0o600))
			replicas--
		}
	}
	if replicas > 0 {
		t.Fatalf("%d replicas were not found", replicas)
	}
}

func (mini *miniCluster) checkMountTables(t *testing.T) {
	access := mini.access("dfs.replication=1", "fs.defaultFS=viewfs://all",
		"fs.viewfs.mounttable.all.link./deep/point=hdfs://"+mini.nameNode+"/mounted")
	storagetest.Must(t, loopbackStore(t, mini.access()).MakeFolder(t.Context(), "hdfs:///mounted/root"))
	storagetest.Run(t, func() *storage.Store { return newStore(access) }, "viewfs://all/deep/point/root")
}

func (mini *miniCluster) checkStoragePolicies(t *testing.T) {
	store := mini.storeWithout(t)
	for policy, want := range map[string]int{"ONE_SSD": 1, "ALL_SSD": 2} {
		name, content := "/"+policy+"/file", append([]byte(policy), storagetest.RandomBytes(16, 2000)...)
		mini.command(t, "policy", "/"+policy, policy)
		storagetest.Must(t, store.WriteFile(t.Context(), "hdfs://"+name, content[:1000]))
		mini.command(t, "replicate", name, 2) // an append reaches only the replicas that have been reported
		storagetest.Must(t, store.Append(t.Context(), "hdfs://"+name, writing(content[1000:])))
		mini.checkHadoopReads(t, name, content)
		checkReads(t, store, name, content)
		blocks, err := filepath.Glob(filepath.Join(mini.folder, "data-ssd*/current/*/current/finalized/*/*/blk_*[0-9]"))
		storagetest.Must(t, err)
		blocks = slices.DeleteFunc(blocks, func(block string) bool {
			stored, _ := os.ReadFile(block) // what cannot be read does not count
			return !bytes.Equal(stored, content)
		})
		if len(blocks) != want {
			t.Errorf("%s: %d replicas are on an SSD, want %d", policy, len(blocks), want)
		}
	}
}

func loopbackStore(t *testing.T, access func() (storage.Access, error)) *storage.Store {
	return storagetest.OnLoopback(t, newStore(access))
}
