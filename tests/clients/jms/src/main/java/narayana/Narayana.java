package narayana;

import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;

import com.arjuna.ats.arjuna.common.ObjectStoreEnvironmentBean;
import com.arjuna.ats.arjuna.common.arjPropertyManager;
import com.arjuna.ats.arjuna.common.recoveryPropertyManager;
import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.arjuna.recovery.AtomicActionRecoveryModule;
import com.arjuna.ats.internal.arjuna.utils.UuidProcessId;
import com.arjuna.ats.internal.jta.recovery.arjunacore.JTANodeNameXAResourceOrphanFilter;
import com.arjuna.ats.internal.jta.recovery.arjunacore.JTATransactionLogXAResourceOrphanFilter;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.common.jtaPropertyManager;
import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;
import com.arjuna.common.internal.util.propertyservice.BeanPopulator;
import harness.Waiting;
import jakarta.transaction.TransactionManager;
import java.util.List;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;

/** The transaction manager, with its log in files, no sockets of its own, and short waits. */
final class Narayana {
  private static final String NODE = "coordinator";

  private Narayana() {}

  static TransactionManager start(String logFolder) throws Exception {
    arjPropertyManager.getObjectStoreEnvironmentBean().setObjectStoreDir(logFolder);
    for (String store : List.of("communicationStore", "stateStore")) {
      BeanPopulator.getNamedInstance(ObjectStoreEnvironmentBean.class, store)
          .setObjectStoreDir(logFolder);
    }
    var core = arjPropertyManager.getCoreEnvironmentBean();
    core.setNodeIdentifier(NODE);
    core.setProcessImplementation(new UuidProcessId());
    arjPropertyManager.getCoordinatorEnvironmentBean().setTransactionStatusManagerEnable(false);

    var recovery = recoveryPropertyManager.getRecoveryEnvironmentBean();
    recovery.setRecoveryListener(false);
    recovery.setRecoveryBackoffPeriod(1);
    recovery.setRecoveryModuleClassNames(
        List.of(AtomicActionRecoveryModule.class.getName(), XARecoveryModule.class.getName()));

    var jta = jtaPropertyManager.getJTAEnvironmentBean();
    jta.setXaRecoveryNodes(List.of(NODE));
    jta.setOrphanSafetyInterval(1);
    jta.setXaResourceOrphanFilters(
        List.of(
            new JTATransactionLogXAResourceOrphanFilter(),
            new JTANodeNameXAResourceOrphanFilter()));
    return jta.getTransactionManager();
  }

  /** Scans until none of the resources has a branch in doubt. */
  static void recover(XAResource... resources) throws Exception {
    var manager = RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT);
    XARecoveryModule.getRegisteredXARecoveryModule()
        .addXAResourceRecoveryHelper(
            new XAResourceRecoveryHelper() {
              @Override
              public boolean initialise(String parameter) {
                return true;
              }

              @Override
              public XAResource[] getXAResources() {
                return resources;
              }
            });
    Waiting.until(
        "no branch is in doubt",
        () -> {
          manager.scan();
          return !anyInDoubt(resources);
        });
  }

  private static boolean anyInDoubt(XAResource... resources) throws XAException {
    for (var resource : resources) {
      if (resource.recover(TMSTARTRSCAN | TMENDRSCAN).length > 0) {
        return true;
      }
    }
    return false;
  }
}
