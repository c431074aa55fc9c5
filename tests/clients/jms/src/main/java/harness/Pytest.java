package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;

/** The test that started this JVM. It owns the servers, and acts on them when it is asked. */
public final class Pytest {
  private static final BufferedReader ANSWERS =
      new BufferedReader(new InputStreamReader(System.in, UTF_8));

  private Pytest() {}

  /** Writes a request as one line of standard output, and waits for its answer. */
  public static synchronized String ask(String... words) {
    System.out.println("pytest:\t" + String.join("\t", words));
    try {
      String answer = ANSWERS.readLine();
      if (answer == null) {
        // Nobody is left to end this process.
        Runtime.getRuntime().halt(1);
      }
      return answer;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
