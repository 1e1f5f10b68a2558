package treadle;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Turns the JVM's arguments into those of the treadle command. */
final class Arguments {
  private Arguments() {}

  /**
   * The first argument may name one of TonY's classes. When a jar has a Main-Class, "yarn jar"
   * passes such a name on as an ordinary argument.
   */
  static List<String> forCommand(List<String> given) throws LaunchException {
    for (String argument : given) {
      // The JVM has already replaced the bytes that the locale could not decode.
      if (argument.indexOf('\uFFFD') >= 0) {
        throw new LaunchException(
            "Java cannot read \"" + argument + "\" in this locale; set LC_ALL=C.UTF-8");
      }
    }
    switch (given.isEmpty() ? "" : given.get(0)) {
      case "com.linkedin.tony.cli.ClusterSubmitter":
      case "com.linkedin.tony.TonyClient":
        return submitByDefault(given.subList(1, given.size()));
      case "com.linkedin.tony.cli.LocalSubmitter":
        return prepend(given.subList(1, given.size()), "submit", "--local");
      case "--version":
        return given;
      case "com.linkedin.tony.cli.NotebookSubmitter":
        throw new LaunchException(
            "NotebookSubmitter is not supported, as Treadle has no proxy to a job's port; start"
                + " the notebook with ClusterSubmitter and reach its node through an SSH tunnel");
      default:
        return submitByDefault(given);
    }
  }

  private static List<String> submitByDefault(List<String> arguments) {
    boolean namesCommand = !arguments.isEmpty() && !arguments.get(0).startsWith("-");
    return namesCommand ? arguments : prepend(arguments, "submit");
  }

  static List<String> prepend(List<String> arguments, String... first) {
    List<String> all = new ArrayList<>(Arrays.asList(first));
    all.addAll(arguments);
    return all;
  }
}
