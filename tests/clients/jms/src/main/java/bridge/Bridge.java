package bridge;

import static java.net.StandardProtocolFamily.UNIX;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationTargetException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Makes the calls that tests/support/bridge asks for, over the Unix socket that its argument names.
 *
 * <p>A request is a list: an object or a class's name, a method's name, and the arguments. Its
 * answer is the result, and the chain of exceptions if there was one.
 */
public final class Bridge {
  private Bridge() {}

  public static void main(String[] arguments) throws IOException {
    var server = ServerSocketChannel.open(UNIX).bind(UnixDomainSocketAddress.of(arguments[0]));
    new Thread(Bridge::haltWithParent).start();
    System.out.println("ready");
    while (true) {
      SocketChannel caller = server.accept();
      new Thread(() -> serve(caller)).start();
    }
  }

  private static void haltWithParent() {
    try {
      System.in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      Runtime.getRuntime().halt(0);
    }
  }

  private static void serve(SocketChannel caller) {
    var in = new DataInputStream(new BufferedInputStream(Channels.newInputStream(caller)));
    var out = new DataOutputStream(new BufferedOutputStream(Channels.newOutputStream(caller)));
    var values = new Values(in, out);
    try (caller) {
      while (true) {
        values.write(answer((List<?>) values.read()));
        out.flush();
      }
    } catch (EOFException expected) {
      // The caller has finished.
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static List<?> answer(List<?> request) {
    Object[] arguments = request.subList(2, request.size()).toArray();
    try {
      return Arrays.asList(Calls.make(request.get(0), (String) request.get(1), arguments), null);
    } catch (InvocationTargetException e) {
      return Arrays.asList(null, chainOf(e.getCause()));
    } catch (ReflectiveOperationException e) {
      return Arrays.asList(null, chainOf(e));
    }
  }

  /** An exception and its causes, each as its class and its message. */
  static List<String> chainOf(Throwable exception) {
    return Stream.iterate(exception, Objects::nonNull, Throwable::getCause)
        .map(Throwable::toString)
        .toList();
  }
}
