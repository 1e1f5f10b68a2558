package treadle;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Comparator;
import java.util.stream.Stream;

/** A folder that only this user can enter, removed on close. */
final class TemporaryFolder implements AutoCloseable {
  private final Path root;

  private TemporaryFolder(Path root) {
    this.root = root;
  }

  static TemporaryFolder create() throws LaunchException {
    String parent = System.getenv("TMPDIR");
    if (parent == null || parent.isEmpty()) {
      parent = System.getProperty("java.io.tmpdir");
    }
    try {
      return new TemporaryFolder(
          Files.createTempDirectory(Paths.get(parent).toAbsolutePath(), "treadle-"));
    } catch (IOException e) {
      throw new LaunchException(
          "cannot create a folder in " + parent + "; set TMPDIR to a folder that you can write");
    }
  }

  Path resolve(String name) {
    return root.resolve(name);
  }

  /** Removes the folder. A failure only warns, because the command's exit code matters more. */
  @Override
  public void close() {
    try (Stream<Path> paths = Files.walk(root)) {
      for (Path path : paths.sorted(Comparator.reverseOrder()).toArray(Path[]::new)) {
        Files.delete(path);
      }
    } catch (IOException | UncheckedIOException e) {
      System.err.println("treadle: cannot remove " + root + ": " + e);
    }
  }
}
