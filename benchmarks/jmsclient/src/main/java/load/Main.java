package load;

import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumMap;
import java.util.Map;

/** Moves persistent messages through one queue with ActiveMQ's client, and reports in JSON. */
public final class Main {
  private Main() {}

  public static void main(String[] arguments) {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    try {
      measure(Options.parse(arguments));
    } catch (Exception e) {
      fail(e);
    }
  }

  /** Halts, since the client's threads would keep the JVM alive. */
  static void fail(Throwable error) {
    System.err.println("error: " + error);
    Runtime.getRuntime().halt(1);
  }

  private static void measure(Options options) throws Exception {
    var load = new Load(options);
    Acknowledging fastest = warmUp(load, options.warmUps());
    var rates = new ArrayList<Long>();
    for (int i = 0; i < options.repeats(); i++) {
      rates.add(load.messagesPerSecond(fastest));
    }
    load.close();
    System.out.printf("{\"acknowledging\": \"%s\", \"messages_per_second\": %s}%n", fastest, rates);
  }

  /** No one way of acknowledging suits every broker, so the warm-up tries each. */
  private static Acknowledging warmUp(Load load, int times) throws Exception {
    var latestRates = new EnumMap<Acknowledging, Long>(Acknowledging.class);
    for (int i = 0; i < times; i++) {
      for (Acknowledging way : Acknowledging.values()) {
        latestRates.put(way, load.messagesPerSecond(way));
      }
    }
    return Collections.max(latestRates.entrySet(), Map.Entry.comparingByValue()).getKey();
  }
}
