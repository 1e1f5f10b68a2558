package treadle;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/**
 * Runs the treadle command that this jar carries. Start reading at {@link #run}.
 *
 * <p>The launcher unpacks the command into a temporary folder, tells it where the classpath's
 * configuration files are, forwards signals to it, and exits with its exit code.
 */
public final class Launcher {
  private Launcher() {}

  public static void main(String[] args) throws InterruptedException {
    runAndExit(Arrays.asList(args));
  }

  /** The main method of each of TonY's entry points. */
  public static void runAs(Class<?> entryPoint, String[] args) throws InterruptedException {
    runAndExit(Arguments.prepend(Arrays.asList(args), entryPoint.getName()));
  }

  private static void runAndExit(List<String> given) throws InterruptedException {
    int exitCode;
    try {
      exitCode = run(Arguments.forCommand(given));
    } catch (LaunchException e) {
      System.err.println("treadle: " + e.getMessage());
      exitCode = 1;
    } catch (IOException e) {
      System.err.println("treadle: cannot unpack and start the command: " + e);
      exitCode = 1;
    }
    System.exit(exitCode);
  }

  private static int run(List<String> arguments)
      throws LaunchException, IOException, InterruptedException {
    Bundle bundle = Bundle.forThisMachine();
    // From here on a signal does not end the JVM, so the folder is always removed.
    Child child = new Child();
    Signals.onTermination(child::stop);
    try (TemporaryFolder folder = TemporaryFolder.create()) {
      Path binary = bundle.unpack(folder.resolve("bundle"));
      ProcessBuilder command = new ProcessBuilder(binary.toString()).inheritIO();
      command.command().addAll(arguments);
      Path conf = folder.resolve("conf");
      ClasspathFiles.saveProperties(conf);
      command.environment().put("TREADLE_JAVA_DIR", conf.toString());
      command.environment().put("TREADLE_CLASSPATH_FILES", ClasspathFiles.asPathList(conf));
      return child.run(command);
    }
  }
}
