package treadle;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs the treadle command that this jar carries. */
public final class Launcher {
  private static final String TONY_MAIN_CLASS = "com.linkedin.tony.cli.ClusterSubmitter";

  private Launcher() {}

  public static void main(String[] args) throws InterruptedException {
    int exitCode;
    try {
      exitCode = run(commandArguments(args));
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
      command
          .environment()
          .put("TREADLE_CLASSPATH_FILES", ClasspathFiles.asPathList(folder.resolve("conf")));
      return child.run(command);
    }
  }

  private static List<String> commandArguments(String[] args) throws LaunchException {
    List<String> arguments = new ArrayList<>(Arrays.asList(args));
    // "yarn jar" passes the class name on as an argument when the jar has a Main-Class.
    if (!arguments.isEmpty() && arguments.get(0).equals(TONY_MAIN_CLASS)) {
      arguments.remove(0);
    }
    if (!arguments.isEmpty() && arguments.get(0).startsWith("-")) {
      arguments.add(0, "submit");
    }
    for (String argument : arguments) {
      // The JVM has already replaced the bytes that the locale could not decode.
      if (argument.indexOf('\uFFFD') >= 0) {
        throw new LaunchException(
            "Java cannot read \"" + argument + "\" in this locale; set LC_ALL=C.UTF-8");
      }
    }
    return arguments;
  }
}
