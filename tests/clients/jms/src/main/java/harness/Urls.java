package harness;

import static java.util.stream.Collectors.joining;

import java.util.List;

/** The URLs of servers on loopback. */
public final class Urls {
  private Urls() {}

  public static String tcp(int port, String... options) {
    String address = "tcp://" + Broker.HOST + ":" + port;
    return options.length == 0 ? address : address + "?" + String.join("&", options);
  }

  public static String failover(List<Integer> ports, String... options) {
    String addresses = ports.stream().map(Urls::tcp).collect(joining(","));
    String further = options.length == 0 ? "" : "&" + String.join("&", options);
    return "failover:(" + addresses + ")?maxReconnectDelay=100" + further;
  }
}
