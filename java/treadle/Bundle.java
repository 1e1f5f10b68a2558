package treadle;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;

/**
 * The command and the Python package for one architecture.
 *
 * <p>The files are under bundle/linux-ARCH/ in the jar. A class loader cannot list a folder and
 * knows nothing of modes, so each file has a line such as "rwxr-xr-x bin/treadle" in
 * bundle/linux-ARCH.index.
 */
final class Bundle {
  private final String root;

  private Bundle(String root) {
    this.root = root;
  }

  static Bundle forThisMachine() throws LaunchException {
    String os = System.getProperty("os.name");
    if (!os.equals("Linux")) {
      throw new LaunchException("this jar runs only on Linux, and this is " + os);
    }
    String platform =
        "linux-"
            + System.getProperty("os.arch").replace("x86_64", "amd64").replace("aarch64", "arm64");
    String root = "/bundle/" + platform;
    if (Bundle.class.getResource(root + ".index") == null) {
      throw new LaunchException(
          "this jar has no build for " + platform + "; use one built for that architecture");
    }
    return new Bundle(root);
  }

  /** Unpacks into a folder and returns the command's path. */
  Path unpack(Path folder) throws LaunchException, IOException {
    try (BufferedReader index =
        new BufferedReader(new InputStreamReader(open(".index"), StandardCharsets.UTF_8))) {
      for (String line = index.readLine(); line != null; line = index.readLine()) {
        String[] modeAndName = line.split(" ", 2);
        Path file = folder.resolve(modeAndName[1]);
        Files.createDirectories(file.getParent());
        try (InputStream content = open("/" + modeAndName[1])) {
          Files.copy(content, file);
        }
        Files.setPosixFilePermissions(file, PosixFilePermissions.fromString(modeAndName[0]));
      }
    }
    Path command = folder.resolve("bin/treadle");
    if (!Files.isExecutable(command)) {
      throw new LaunchException(
          command + " is on a noexec file system; set TMPDIR to a folder where programs can run");
    }
    return command;
  }

  private InputStream open(String suffix) throws LaunchException {
    InputStream content = Bundle.class.getResourceAsStream(root + suffix);
    if (content == null) {
      throw new LaunchException("this jar is damaged: it lacks " + root + suffix);
    }
    return content;
  }
}
