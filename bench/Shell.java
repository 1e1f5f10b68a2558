import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FsShell;

/**
 * Runs `hdfs dfs` again and again in one JVM, so that neither its start nor its compiler is timed.
 *
 * <p>Each line of the input has the arguments, with tabs between them. The answer is the exit code.
 */
public final class Shell {
  public static void main(String[] args) throws Exception {
    FsShell shell = new FsShell(new Configuration());
    BufferedReader lines =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      System.out.println(shell.run(line.split("\t")));
    }
  }
}
