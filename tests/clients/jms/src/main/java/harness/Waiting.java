package harness;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/** Waiting for a condition, in place of sleeping and hoping. */
public final class Waiting {
  /** Generous, because it is only ever spent on a failure. */
  public static final long PATIENCE_MILLIS = 20_000;

  private Waiting() {}

  public static void until(String what, Callable<Boolean> condition) throws Exception {
    long deadline = System.currentTimeMillis() + PATIENCE_MILLIS;
    while (!condition.call()) {
      assertTrue(System.currentTimeMillis() < deadline, "waited in vain until " + what);
      Thread.sleep(10);
    }
  }

  /** Only for a deadline in the broker that no client can see pass. */
  public static void forTheClock(long millis) throws Exception {
    long end = System.currentTimeMillis() + millis;
    until("the time is up", () -> System.currentTimeMillis() > end);
  }

  public static <T> T nextOf(BlockingQueue<T> events) throws InterruptedException {
    T event = events.poll(PATIENCE_MILLIS, MILLISECONDS);
    assertNotNull(event, "nothing has arrived");
    return event;
  }

  public static <T> T resultOf(Future<T> future) throws Exception {
    return future.get(PATIENCE_MILLIS, MILLISECONDS);
  }

  public static <T> Future<T> inBackground(Callable<T> work) {
    var task = new FutureTask<>(work);
    var thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
    return task;
  }
}
