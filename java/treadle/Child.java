package treadle;

import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** The treadle command's process, which another thread may stop before or after it starts. */
final class Child {
  private static final int GRACE_SECONDS = 60;
  private static final int EXIT_TERMINATED = 128 + 15;

  private Process process;
  private boolean stopped;

  /** Starts the command, waits for it, and returns its exit code. */
  int run(ProcessBuilder command) throws IOException, InterruptedException {
    synchronized (this) {
      if (stopped) {
        return EXIT_TERMINATED;
      }
      process = command.start();
    }
    return process.waitFor();
  }

  /** Sends SIGTERM, and leaves the command time to kill its job before SIGKILL follows. */
  void stop() {
    synchronized (this) {
      stopped = true;
      if (process == null) {
        return;
      }
    }
    process.destroy();
    try {
      if (!process.waitFor(GRACE_SECONDS, TimeUnit.SECONDS)) {
        System.err.println(
            "treadle: the command did not stop within "
                + GRACE_SECONDS
                + " s; look for its job with \"yarn application -list\"");
        process.destroyForcibly();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
