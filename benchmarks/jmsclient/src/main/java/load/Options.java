package load;

import java.time.Duration;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** The command line. Every flag is required. */
record Options(
    String url, Sending sending, int producers, Duration duration, int warmUps, int repeats) {

  static Options parse(String[] arguments) {
    var flags = new HashMap<String, String>();
    for (int i = 0; i + 1 < arguments.length; i += 2) {
      flags.put(arguments[i], arguments[i + 1]);
    }
    var options =
        new Options(
            take(flags, "--url"),
            Sending.valueOf(take(flags, "--sending").toUpperCase(Locale.ROOT)),
            Integer.parseInt(take(flags, "--producers")),
            Duration.ofMillis(Math.round(1000 * Double.parseDouble(take(flags, "--seconds")))),
            Integer.parseInt(take(flags, "--warm-ups")),
            Integer.parseInt(take(flags, "--repeats")));
    if (!flags.isEmpty()) {
      throw new IllegalArgumentException("unknown flags: " + flags.keySet());
    }
    return options;
  }

  private static String take(Map<String, String> flags, String name) {
    if (!flags.containsKey(name)) {
      throw new IllegalArgumentException(name + " is missing");
    }
    return flags.remove(name);
  }
}
