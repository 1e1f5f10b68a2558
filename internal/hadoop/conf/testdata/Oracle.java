import java.io.File;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DFSUtilClient;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Says what Hadoop makes of each configuration folder in a folder.
 *
 * <p>Each has a file of questions, one a line, and gets one of answers, with NUL between them.
 */
public final class Oracle {
  public static void main(String[] args) throws Exception {
    new HdfsConfiguration(); // These add their files and their deprecated names.
    new YarnConfiguration();
    for (File folder : new File(args[0]).listFiles()) {
      Configuration conf = new Configuration();
      conf.setClassLoader(new URLClassLoader(new URL[] {folder.toURI().toURL()}));
      Thread.currentThread().setContextClassLoader(conf.getClassLoader());
      StringJoiner answers = new StringJoiner("\0");
      for (String question : Files.readAllLines(new File(folder, "questions").toPath())) {
        String[] words = question.split(" ", 2);
        answers.add(attempt(() -> answer(conf, words[0], words[1])));
      }
      byte[] content = answers.toString().getBytes(StandardCharsets.UTF_8);
      Files.write(new File(folder, "answers").toPath(), content);
    }
  }

  private static String attempt(Callable<String> answer) {
    try {
      return answer.call();
    } catch (Exception e) {
      return "(fails)";
    }
  }

  private static String answer(Configuration conf, String kind, String subject) throws Exception {
    switch (kind) {
      case "value":
        return conf.get(subject, "(not set)");
      case "namenodes":
        StringJoiner addresses = new StringJoiner(" ");
        Map<String, InetSocketAddress> pair = DFSUtilClient.getHaNnRpcAddresses(conf).get(subject);
        for (InetSocketAddress address : pair.values()) {
          addresses.add(address.getHostString() + ":" + address.getPort());
        }
        return addresses.toString();
      case "target":
        try (FileSystem view = FileSystem.newInstance(URI.create(subject), conf)) {
          view.mkdirs(new Path(subject));
          return view.resolvePath(new Path(subject)).toUri().getPath();
        }
      case "homes":
        try (FileSystem view = FileSystem.newInstance(conf)) {
          return view.getHomeDirectory().getParent().toUri().getPath();
        }
      default:
        throw new AssertionError(kind);
    }
  }
}
