package bridge;

import static java.util.stream.Collectors.groupingBy;

import java.lang.invoke.MethodType;
import java.lang.reflect.Executable;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Calls a public method or constructor by its name. */
final class Calls {
  private static final ClassValue<Map<String, List<Method>>> METHODS =
      new ClassValue<>() {
        @Override
        protected Map<String, List<Method>> computeValue(Class<?> type) {
          return Arrays.stream(type.getMethods()).collect(groupingBy(Method::getName));
        }
      };

  private Calls() {}

  /** A target that is a string names a class, whose method is static or else "new". */
  static Object make(Object target, String name, Object[] arguments)
      throws ReflectiveOperationException {
    Class<?> type = target instanceof String named ? Class.forName(named) : target.getClass();
    if (name.equals("new")) {
      return choose(List.of(type.getConstructors()), name, arguments).newInstance(arguments);
    }
    List<Method> overloads = METHODS.get(type).getOrDefault(name, List.of());
    return choose(overloads, name, arguments).invoke(target, arguments);
  }

  private static <T extends Executable> T choose(List<T> overloads, String name, Object[] arguments)
      throws NoSuchMethodException {
    for (T overload : overloads) {
      if (accepts(overload.getParameterTypes(), arguments)) {
        return overload;
      }
    }
    throw new NoSuchMethodException(name + Arrays.toString(arguments));
  }

  private static boolean accepts(Class<?>[] parameters, Object[] arguments) {
    boolean fits = parameters.length == arguments.length;
    for (int i = 0; fits && i < parameters.length; i++) {
      Class<?> boxed = MethodType.methodType(parameters[i]).wrap().returnType();
      fits = arguments[i] == null ? !parameters[i].isPrimitive() : boxed.isInstance(arguments[i]);
    }
    return fits;
  }
}
