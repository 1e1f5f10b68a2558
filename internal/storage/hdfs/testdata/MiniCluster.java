import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.crypto.key.kms.server.KMSConfiguration;
import org.apache.hadoop.crypto.key.kms.server.KMSWebServer;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ErasureCodingPolicy;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.SystemErasureCodingPolicies;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.io.erasurecode.ECSchema;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/**
 * A NameNode, a KMS, enough DataNodes for every erasure code, and Hadoop's own client, in one JVM.
 *
 * <p>Its argument is an empty folder, which must also be on the classpath. It prints the NameNode's
 * address, and then answers each line of its input with "ok ..." or "failed ...", until that ends.
 */
public final class MiniCluster {
  private static final int DATA_NODES = 14;
  private static final int NODES_WITH_SSD = 3;
  private static final String ANY_PORT = "127.0.0.1:0";

  private final String folder;
  private final Configuration conf = new Configuration();
  private final Map<String, Configuration> dataNodeSettings = new LinkedHashMap<>();
  private final Map<String, DataNode> dataNodes = new LinkedHashMap<>();
  private final Map<String, FSDataOutputStream> openFiles = new LinkedHashMap<>();
  private final DistributedFileSystem files;
  private KMSWebServer kms;
  private NameNode nameNode;

  public static void main(String[] args) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      MiniCluster mini = new MiniCluster(args[0]);
      answers.println("ok " + mini.nameNode.getHostAndPort());
      BufferedReader lines =
          new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        try {
          answers.println("ok " + mini.execute(line.split(" ")));
        } catch (Exception e) {
          answers.println("failed " + e.toString().replace('\n', ' '));
        }
      }
    } catch (Throwable e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private MiniCluster(String folder) throws Exception {
    this.folder = folder;
    for (String webApp : new String[] {"hdfs", "datanode", "static"}) {
      Files.createDirectories(Paths.get(folder, "webapps", webApp));
    }
    DefaultMetricsSystem.setMiniClusterMode(true);
    startKms(0, null);
    set(
        conf,
        "fs.defaultFS=hdfs://" + ANY_PORT,
        "hadoop.tmp.dir=" + folder,
        "hadoop.security.key.provider.path=kms://http@127.0.0.1:" + kmsPort() + "/kms",
        "hadoop.user.group.static.mapping.overrides=dr.who=;hdfs=;trainer=;yarn=",
        "dfs.namenode.http-address=" + ANY_PORT,
        "dfs.datanode.address=" + ANY_PORT,
        "dfs.datanode.http.address=" + ANY_PORT,
        "dfs.datanode.ipc.address=" + ANY_PORT,
        "dfs.datanode.hostname=127.0.0.1",
        "dfs.datanode.handler.count=2",
        "dfs.block.access.token.enable=true",
        "dfs.client.retry.policy.enabled=true",
        "dfs.client.retry.policy.spec=100,300",
        "dfs.datanode.scan.period.hours=-1",
        "dfs.heartbeat.interval=1",
        "dfs.namenode.acls.enabled=true",
        "dfs.namenode.datanode.registration.ip-hostname-check=false",
        "dfs.namenode.edits.noeditlogchannelflush=true",
        "dfs.namenode.fs-limits.min-block-size=512",
        "dfs.namenode.redundancy.considerLoad=false",
        "dfs.namenode.redundancy.interval.seconds=1",
        "dfs.namenode.safemode.extension=0",
        "fs.permissions.umask-mode=000",
        "ipc.client.connect.retry.interval=100");
    NameNode.format(conf);
    nameNode = new NameNode(conf);
    conf.set("fs.defaultFS", "hdfs://" + nameNode.getHostAndPort());
    for (int i = 0; i < DATA_NODES; i++) {
      Configuration own = new Configuration(conf);
      String ssd = i < NODES_WITH_SSD ? ",[SSD]" + folder + "/data-ssd" + i : "";
      own.set("dfs.datanode.data.dir", folder + "/data" + i + ssd);
      DataNode node = DataNode.createDataNode(null, own);
      String address = "127.0.0.1:" + node.getXferPort();
      own.set("dfs.datanode.address", address);
      dataNodeSettings.put(address, own);
      dataNodes.put(address, node);
    }
    files = (DistributedFileSystem) FileSystem.get(URI.create(conf.get("fs.defaultFS")), conf);
    files.setPermission(new Path("/"), FsPermission.getDirDefault());
    awaitDataNodes();
  }

  private String execute(String[] words) throws Exception {
    switch (words[0]) {
      case "code": // FOLDER CODEC DATA-UNITS PARITY-UNITS CELL-BYTES
        ECSchema schema = new ECSchema(words[2], number(words[3]), number(words[4]));
        code(new Path(words[1]), new ErasureCodingPolicy(schema, number(words[5])));
        return "";
      case "policy": // FOLDER STORAGE-POLICY
        files.mkdirs(new Path(words[1]));
        files.setStoragePolicy(new Path(words[1]), words[2]);
        return "";
      case "zone": // FOLDER KEY BITS
        keys().createKey(words[2], KeyProvider.options(conf).setBitLength(number(words[3])));
        files.mkdirs(new Path(words[1]));
        files.createEncryptionZone(new Path(words[1]), words[2]);
        return "";
      case "roll": // KEY
        keys().rollNewVersion(words[1]);
        return "";
      case "put": // LOCAL-FILE FILE BLOCK-BYTES
        try (OutputStream out =
            files.create(new Path(words[2]), true, 1 << 16, (short) 2, number(words[3]))) {
          Files.copy(Paths.get(words[1]), out);
        }
        awaitHolders(words[2]);
        return "";
      case "leave-open": // LOCAL-FILE FILE BLOCK-BYTES
        FSDataOutputStream open =
            files.create(new Path(words[2]), true, 1 << 16, (short) 2, number(words[3]));
        Files.copy(Paths.get(words[1]), open);
        open.hflush();
        openFiles.put(words[2], open);
        return "";
      case "flush-more": // LOCAL-FILE FILE
        Files.copy(Paths.get(words[1]), openFiles.get(words[2]));
        openFiles.get(words[2]).hflush();
        return "";
      case "close": // FILE
        openFiles.remove(words[1]).close();
        return "";
      case "dfs": // the arguments of `hdfs dfs`
        return shell(Arrays.copyOfRange(words, 1, words.length));
      case "get": // FILE LOCAL-FILE
        try (InputStream in = files.open(new Path(words[1]))) {
          Files.copy(in, Paths.get(words[2]));
        }
        return "";
      case "holders": // FILE
        return holdersOfLastBlock(words[1]);
      case "stamp": // FILE
        return String.valueOf(lastBlock(words[1]).getBlock().getGenerationStamp());
      case "replicate": // FILE REPLICAS
        files.setReplication(new Path(words[1]), Short.parseShort(words[2]));
        awaitHolders(words[1]);
        return "";
      case "stop": // DATANODE
        dataNodes.remove(words[1]).shutdown();
        return "";
      case "revive":
        revive();
        return "";
      case "restart-namenode":
        nameNode.stop();
        nameNode.join();
        nameNode = new NameNode(conf);
        return "";
      case "token-lifetime": // MILLISECONDS
        nameNode
            .getNamesystem()
            .getBlockManager()
            .getBlockTokenSecretManager()
            .setTokenLifetime(number(words[1]));
        return "";
      case "secure-kms": // KEYTAB
        int port = kmsPort();
        kms.stop();
        startKms(port, words[1]);
        return "";
      case "stop-kms":
        kms.stop();
        return "";
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }

  private String shell(String[] arguments) throws Exception {
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    System.setOut(new PrintStream(output, true));
    try {
      if (new FsShell(conf).run(arguments) != 0) {
        throw new IllegalStateException(String.join(" ", arguments));
      }
    } finally {
      System.setOut(System.err);
    }
    return output.toString().replace('\n', ' ');
  }

  private void code(Path path, ErasureCodingPolicy policy) throws Exception {
    if (SystemErasureCodingPolicies.getByName(policy.getName()) == null) {
      files.addErasureCodingPolicies(new ErasureCodingPolicy[] {policy});
    }
    files.enableErasureCodingPolicy(policy.getName());
    files.mkdirs(path);
    files.setErasureCodingPolicy(path, policy.getName());
  }

  private LocatedBlock lastBlock(String file) throws Exception {
    return files.getClient().getLocatedBlocks(file, 0).getLastLocatedBlock();
  }

  private String holdersOfLastBlock(String file) throws Exception {
    StringJoiner addresses = new StringJoiner(" ");
    for (DatanodeInfo node : lastBlock(file).getLocations()) {
      addresses.add(node.getXferAddr());
    }
    return addresses.toString();
  }

  /** A file is closed before all its DataNodes have reported their blocks. */
  private void awaitHolders(String file) throws Exception {
    HdfsFileStatus status = files.getClient().getFileInfo(file);
    ErasureCodingPolicy policy = status.getErasureCodingPolicy();
    for (boolean isShort = true; isShort; Thread.sleep(10)) {
      isShort = false;
      for (LocatedBlock block : files.getClient().getLocatedBlocks(file, 0).getLocatedBlocks()) {
        long wanted = status.getReplication();
        if (policy != null) {
          long cells = (block.getBlockSize() - 1) / policy.getCellSize() + 1;
          wanted = Math.min(cells, policy.getNumDataUnits()) + policy.getNumParityUnits();
        }
        isShort |= block.getLocations().length < wanted;
      }
    }
  }

  private void revive() throws Exception {
    for (Map.Entry<String, Configuration> each : dataNodeSettings.entrySet()) {
      if (!dataNodes.containsKey(each.getKey())) {
        dataNodes.put(each.getKey(), DataNode.createDataNode(null, each.getValue()));
      }
    }
    awaitDataNodes();
  }

  private void awaitDataNodes() throws Exception {
    for (int ready = 0; ready < DATA_NODES || nameNode.isInSafeMode(); Thread.sleep(50)) {
      ready = 0;
      for (DatanodeInfo node : files.getDataNodeStats(DatanodeReportType.LIVE)) {
        boolean hasStarted = dataNodes.get(node.getXferAddr()).isDatanodeFullyStarted();
        ready += hasStarted && node.getRemaining() > 0 ? 1 : 0;
      }
    }
  }

  private void startKms(int port, String keytab) throws Exception {
    System.setProperty(KMSConfiguration.KMS_CONFIG_DIR, folder);
    System.setProperty("hadoop.log.dir", folder);
    save("core-site.xml");
    save(
        "kms-site.xml",
        "hadoop.kms.http.host=127.0.0.1",
        "hadoop.kms.http.port=" + port,
        "hadoop.kms.key.provider.uri=jceks://file" + folder + "/keys.jceks",
        "hadoop.kms.authentication.type=" + (keytab == null ? "simple" : "kerberos"),
        "hadoop.kms.authentication.kerberos.principal=*",
        "hadoop.kms.authentication.kerberos.name.rules=DEFAULT",
        "hadoop.kms.authentication.kerberos.keytab=" + keytab,
        "hadoop.user.group.static.mapping.overrides=dr.who=;hdfs=;trainer=;yarn=");
    save(
        "kms-acls.xml",
        "default.key.acl.MANAGEMENT=*",
        "default.key.acl.GENERATE_EEK=*",
        "default.key.acl.DECRYPT_EEK=*",
        "default.key.acl.READ=*",
        "key.acl.withheld.ALL=hdfs");
    Constructor<KMSWebServer> constructor =
        KMSWebServer.class.getDeclaredConstructor(Configuration.class, Configuration.class);
    constructor.setAccessible(true);
    kms = constructor.newInstance(KMSConfiguration.getKMSConf(), new Configuration(false));
    kms.start();
  }

  private int kmsPort() {
    return kms.getKMSUrl().getPort();
  }

  private KeyProvider keys() throws Exception {
    return files.getClient().getKeyProvider();
  }

  private void save(String name, String... settings) throws Exception {
    Configuration file = new Configuration(false);
    set(file, settings);
    try (OutputStream out = Files.newOutputStream(Paths.get(folder, name))) {
      file.writeXml(out);
    }
  }

  private static void set(Configuration into, String... settings) {
    for (String setting : settings) {
      String[] keyAndValue = setting.split("=", 2);
      into.set(keyAndValue[0], keyAndValue[1]);
    }
  }

  private static int number(String text) {
    return Integer.parseInt(text);
  }
}
