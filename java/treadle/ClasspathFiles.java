package treadle;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The configuration that Hadoop and TonY would find on the classpath. */
final class ClasspathFiles {
  private static final String[] NAMES = {
    "core-site.xml", "hdfs-site.xml", "yarn-site.xml", "tony.xml"
  };

  private static final Pattern HREF =
      Pattern.compile("include\\s[^>]*href\\s*=\\s*[\"']([^\"']{1,120})[\"']");

  private ClasspathFiles() {}

  /**
   * Returns the paths of the configuration files that the classpath has. A file that is inside a
   * jar is first copied into copyFolder.
   */
  static String asPathList(Path copyFolder) throws IOException {
    StringJoiner list = new StringJoiner(File.pathSeparator);
    for (String name : NAMES) {
      URL url = find(name);
      if (url != null) {
        Path file = toFile(url, copyFolder.resolve(name));
        list.add(file.toString());
        copyIncluded(file, copyFolder.resolve("included"));
      }
    }
    return list.toString();
  }

  /**
   * Writes the system properties to a file, as NUL-separated NAME=VALUE pairs, because values in
   * Hadoop's configuration may refer to them.
   */
  static void saveProperties(Path copyFolder) throws IOException {
    StringJoiner pairs = new StringJoiner("\0");
    for (String name : System.getProperties().stringPropertyNames()) {
      pairs.add(name + "=" + System.getProperty(name));
    }
    Files.createDirectories(copyFolder);
    byte[] content = pairs.toString().getBytes(StandardCharsets.UTF_8);
    Files.write(copyFolder.resolve("properties"), content);
  }

  /** Copies what a file includes from the classpath. Each copy's name is its href in hex. */
  private static void copyIncluded(Path file, Path folder) throws IOException {
    if (!Files.isRegularFile(file) || !Files.isReadable(file)) {
      return; // The treadle command reports a file that it cannot read.
    }
    Matcher href = HREF.matcher(new String(Files.readAllBytes(file), StandardCharsets.UTF_8));
    while (href.find()) {
      StringBuilder name = new StringBuilder();
      for (byte b : href.group(1).getBytes(StandardCharsets.UTF_8)) {
        name.append(String.format("%02x", b));
      }
      URL url = find(href.group(1));
      Path copy = folder.resolve(name.toString());
      if (url != null && !Files.exists(copy, LinkOption.NOFOLLOW_LINKS)) {
        Files.createDirectories(folder);
        Path included = toFile(url, copy);
        if (!included.equals(copy)) {
          Files.createSymbolicLink(copy, included);
        }
        copyIncluded(copy, folder);
      }
    }
  }

  /** Asks the context class loader first, as Hadoop does: a job scheduler may add files to it. */
  private static URL find(String name) {
    ClassLoader context = Thread.currentThread().getContextClassLoader();
    URL url = context == null ? null : context.getResource(name);
    return url != null ? url : ClasspathFiles.class.getClassLoader().getResource(name);
  }

  private static Path toFile(URL url, Path copy) throws IOException {
    // A plain file stays where it is, so that errors give its real path.
    if (url.getProtocol().equals("file")) {
      try {
        return Paths.get(url.toURI());
      } catch (URISyntaxException e) {
        throw new IOException(e);
      }
    }
    Files.createDirectories(copy.getParent());
    try (InputStream content = url.openStream()) {
      Files.copy(content, copy);
    }
    return copy;
  }
}
