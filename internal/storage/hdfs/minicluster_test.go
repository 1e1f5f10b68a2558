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
)

// A warehouse is testdata/Warehouse.java: real daemons of HDFS and a KMS, with Hadoop's own client.
type warehouse struct {
	folder, nameNode string
	orders           io.Writer
	answers          *bufio.Scanner
}

func TestWarehouse(t *testing.T) {
	w := startWarehouse(t)
	t.Run("erasure coding", w.checkErasureCoding)
	t.Run("storage policies", w.checkStoragePolicies)
	t.Run("mount tables", w.checkMountTables)
	t.Run("reads outlast faults", w.checkReadFaults)
	t.Run("writes outlast faults", w.checkWriteFaults)
	t.Run("pinned reads", w.checkPinnedReads)
	t.Run("default ACLs", w.checkDefaultACLs)
	t.Run("lost replies", w.checkLostReplies)
	t.Run("encryption", w.checkEncryption) // it ends the KMS
}

func startWarehouse(t *testing.T) *warehouse {
	jars := os.Getenv("HADOOP_JARS")
	if jars == "" {
		t.Fatal("set HADOOP_JARS to the folder of Hadoop's jars, which `scripts/sandbox fetch` fills")
	}
	w := &warehouse{folder: t.TempDir()}
	logging := "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.appender.out.target=System.err\n" +
		"log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
	must(t, os.WriteFile(filepath.Join(w.folder, "log4j.properties"), []byte(logging), 0o600))
	java := exec.CommandContext(t.Context(), "java", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Xmx1g", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir="+w.folder, "-cp", w.folder+":"+jars+"/*",
		"testdata/Warehouse.java", w.folder)
	log, err := os.Create(filepath.Join(w.folder, "log"))
	must(t, err)
	java.Env, java.Stderr = []string{"HADOOP_USER_NAME=hdfs"}, log
	orders, err := java.StdinPipe()
	must(t, err)
	answers, err := java.StdoutPipe()
	must(t, err)
	must(t, java.Start())
	must(t, log.Close())
	t.Cleanup(func() {
		_ = java.Wait()
		if t.Failed() { // the end of the test has killed it
			logged := w.logged(t)
			t.Logf("the daemons' log ends:\n%s", logged[max(len(logged)-4000, 0):])
		}
	})
	w.orders, w.answers = orders, bufio.NewScanner(answers)
	w.nameNode = w.answer(t)
	return w
}

func (w *warehouse) logged(t *testing.T) string {
	content, err := os.ReadFile(filepath.Join(w.folder, "log"))
	must(t, err)
	return string(content)
}

func (w *warehouse) order(t *testing.T, words ...any) string {
	t.Helper()
	_, err := fmt.Fprintln(w.orders, words...)
	must(t, err)
	return w.answer(t)
}

func (w *warehouse) answer(t *testing.T) string {
	t.Helper()
	w.answers.Scan()
	answer, isOK := strings.CutPrefix(w.answers.Text(), "ok ")
	if !isOK {
		t.Fatalf("Hadoop says %q", answer)
	}
	return answer
}

func (w *warehouse) access(settings ...string) func() (Access, error) {
	conf := hadoopconf.Conf{
		"fs.defaultFS": "hdfs://" + w.nameNode, "dfs.replication": "2", "dfs.heartbeat.interval": "1",
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		conf[key] = value
	}
	return func() (Access, error) { return Access{Hadoop: conf, User: "trainer"}, nil }
}

// storeWithout cannot reach some DataNodes.
func (w *warehouse) storeWithout(t *testing.T, lost ...string) *Store {
	store := loopbackStore(t, w.access())
	store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if slices.Contains(lost, address) {
			return nil, syscall.ECONNREFUSED
		}
		return dialLoopback(ctx, network, address)
	}
	return store
}

func localFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "content")
	must(t, os.WriteFile(name, content, 0o600))
	return name
}

// put writes with Hadoop's client.
func (w *warehouse) put(t *testing.T, name string, content []byte, blockBytes int) {
	t.Helper()
	w.order(t, "put", localFile(t, content), name, blockBytes)
}

func (w *warehouse) holders(t *testing.T, name string) []string {
	t.Helper()
	return strings.Fields(w.order(t, "holders", name))
}

func (w *warehouse) checkHadoopReads(t *testing.T, name string, want []byte) {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "copy")
	w.order(t, "get", name, copied)
	if got, err := os.ReadFile(copied); !bytes.Equal(got, want) || err != nil {
		t.Errorf("Hadoop reads %d bytes of %s, which are not the %d written, %v", len(got), name, len(want), err)
	}
}

func readFrom(ctx context.Context, store *Store, name string, offset int) ([]byte, error) {
	file, err := store.OpenAt(ctx, "hdfs://"+name, int64(offset), 0)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	return io.ReadAll(file)
}

func checkReads(t *testing.T, store *Store, name string, want []byte, offsets ...int) {
	t.Helper()
	for _, offset := range append(offsets, 0) {
		if got, err := readFrom(t.Context(), store, name, offset); !bytes.Equal(got, want[min(offset, len(want)):]) ||
			err != nil {
			t.Errorf("%s, of %d bytes, from %d: got %d bytes that differ, %v", name, len(want), offset, len(got), err)
		}
	}
}

// checkRefuses allows right bytes before the refusal.
func checkRefuses(t *testing.T, store *Store, name string, content []byte, cause string) {
	t.Helper()
	got, err := readFrom(t.Context(), store, name, 0)
	if !bytes.HasPrefix(content, got) {
		t.Errorf("%s: got wrong bytes", name)
	}
	checkNames(t, err, cause)
}

func checkNames(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %q in it", err, cause)
	}
}

func adding(content []byte) func(io.Writer) error {
	return func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	}
}

// corrupt changes a byte in at most some of the stored blocks that begin with start.
func (w *warehouse) corrupt(t *testing.T, start []byte, replicas int) {
	t.Helper()
	blocks, err := filepath.Glob(filepath.Join(w.folder, "data*/current/*/current/finalized/*/*/blk_*[0-9]"))
	must(t, err)
	for _, block := range blocks {
		if content, _ := os.ReadFile(block); replicas > 0 && bytes.HasPrefix(content, start) { // HDFS may have just deleted it
			content[len(content)/2] ^= 1
			must(t, os.WriteFile(block, content, 0o600))
			replicas--
		}
	}
	if replicas > 0 {
		t.Fatalf("%d replicas were not found", replicas)
	}
}

func (w *warehouse) checkMountTables(t *testing.T) {
	access := w.access("dfs.replication=1", "fs.defaultFS=viewfs://all",
		"fs.viewfs.mounttable.all.link./deep/point=hdfs://"+w.nameNode+"/mounted")
	must(t, loopbackStore(t, w.access()).MakeFolder(t.Context(), "hdfs:///mounted/root"))
	checkConformance(t, access, "viewfs://all/deep/point/root")
}

func (w *warehouse) checkStoragePolicies(t *testing.T) {
	store := w.storeWithout(t)
	for policy, want := range map[string]int{"ONE_SSD": 1, "ALL_SSD": 2} {
		name, content := "/"+policy+"/file", append([]byte(policy), noise(16, 2000)...)
		w.order(t, "policy", "/"+policy, policy)
		must(t, store.WriteFile(t.Context(), "hdfs://"+name, content[:1000]))
		w.order(t, "replicate", name, 2) // an append reaches only the replicas that have been reported
		must(t, store.Append(t.Context(), "hdfs://"+name, adding(content[1000:])))
		w.checkHadoopReads(t, name, content)
		checkReads(t, store, name, content)
		blocks, err := filepath.Glob(filepath.Join(w.folder, "data-ssd*/current/*/current/finalized/*/*/blk_*[0-9]"))
		must(t, err)
		blocks = slices.DeleteFunc(blocks, func(block string) bool {
			stored, _ := os.ReadFile(block) // what cannot be read does not count
			return !bytes.Equal(stored, content)
		})
		if len(blocks) != want {
			t.Errorf("%s: %d replicas are on an SSD, want %d", policy, len(blocks), want)
		}
	}
}
