package gpu

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// With HOLD_GPU, the test binary holds that lock as the user HOLD_AS until its input ends.
func TestMain(m *testing.M) {
	uuid := os.Getenv("HOLD_GPU")
	if uuid == "" {
		os.Exit(m.Run())
	}
	var user int
	_, err := fmt.Sscan(os.Getenv("HOLD_AS"), &user)
	if err == nil {
		err = syscall.Setuid(user)
	}
	if err == nil {
		_, err = tryLock(uuid)
	}
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startHolder(t *testing.T, uuid string, user int) (holder *exec.Cmd, outcome string) {
	t.Helper()
	holder = exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = []string{"HOLD_GPU=" + uuid, fmt.Sprint("HOLD_AS=", user)}
	_, inputErr := holder.StdinPipe()
	output, outputErr := holder.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = holder.Wait() })
	outcome, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return holder, outcome
}

func TestALockHoldsAcrossProcessesUntilItsHolderIsKilled(t *testing.T) {
	const nobody = 65534
	for name, user := range map[string]int{"the same user": os.Geteuid(), "another user": nobody} {
		t.Run(name, func(t *testing.T) {
			if user != os.Geteuid() && os.Geteuid() != 0 {
				t.Skip("only root can be another user")
			}
			uuid := "GPU-" + rand.Text()
			holder, outcome := startHolder(t, uuid, user)
			expect(t, "<nil>\n", outcome)
			_, err := tryLock(uuid)
			expect(t, true, errors.Is(err, errHeld))
			expect(t, fmt.Sprintf("process %d of user %d", holder.Process.Pid, user), holderOf(uuid))

			if err := holder.Process.Kill(); err != nil {
				t.Fatal(err)
			}
			expectError(t, holder.Wait(), "killed")
			held, err := tryLock(uuid)
			if err != nil {
				t.Fatal(err)
			}
			_, outcome = startHolder(t, uuid, user)
			expect(t, errHeld.Error()+"\n", outcome)

			// That child is still alive, and must not have inherited the lock.
			held.release()
			held, err = tryLock(uuid)
			if err != nil {
				t.Fatal(err)
			}
			held.release()
		})
	}
}
