package harness;

import java.util.List;

/** The broker under test. A class that stops it must be {@code @Isolated}. */
public final class Broker {
  public static final String HOST = "127.0.0.1";
  public static final int PORT = Integer.getInteger("broker.port");
  public static final boolean IS_WAYBILL = System.getProperty("broker.kind").equals("waybill");

  private Broker() {}

  /** Options are those of the client's URL, such as {@code jms.useCompression=true}. */
  public static String url(String... options) {
    return Urls.tcp(PORT, options);
  }

  public static String failoverUrl(String... options) {
    return Urls.failover(List.of(PORT), options);
  }

  /** Stops it cleanly, and starts it on the same data with its usual settings. */
  public static void restart() {
    Pytest.ask("restart");
  }

  public static void restartWith(String setting, String value) {
    Pytest.ask("restart", setting, value);
  }

  /** Ends it with {@code kill -9}, and starts it on the same data. */
  public static void crash() {
    Pytest.ask("crash");
  }

  /** Returns once Waybill's log has this text. */
  public static void awaitLogged(String text) {
    Pytest.ask("await logged", text);
  }

  /** Returns once compaction has removed every log that there is now. */
  public static void compact() {
    Pytest.ask("compact");
  }
}
