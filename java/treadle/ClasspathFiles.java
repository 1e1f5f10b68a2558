package treadle;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.StringJoiner;

/** The configuration that Hadoop and TonY would find on the classpath. */
final class ClasspathFiles {
  private static final String[] NAMES = {
    "core-site.xml", "hdfs-site.xml", "yarn-site.xml", "tony.xml"
  };

  private ClasspathFiles() {}

  /** Lists the files that are present. Those inside jars are first copied into the folder. */
  static String asPathList(Path copies) throws IOException {
    StringJoiner list = new StringJoiner(File.pathSeparator);
    for (String name : NAMES) {
      URL url = find(name);
      if (url != null) {
        list.add(toFile(url, copies.resolve(name)).toString());
      }
    }
    return list.toString();
  }

  /** Hadoop asks the context class loader, to which a job scheduler may have added files. */
  private static URL find(String name) {
    ClassLoader context = Thread.currentThread().getContextClassLoader();
    URL url = context == null ? null : context.getResource(name);
    return url != null ? url : ClasspathFiles.class.getClassLoader().getResource(name);
  }

  private static Path toFile(URL url, Path copy) throws IOException {
    // A plain file stays where it is, because it may include its neighbours.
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
