//! slurmdbd and its MariaDB.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};

use anyhow::Result;

use crate::daemons::{set_mode, slurm_daemon};
use crate::slurm_conf::slurmdbd_conf;
use crate::{Builder, Cluster, Output};

/// No port, and a socket in a folder that only we can enter. The database is made here because
/// slurmdbd, left to make it, reuses a failed connection, which libmariadb 11.8.9 does not survive.
const START_MARIADB: &str = r#"
options="--no-defaults --datadir=$D/db/data --tmpdir=$D/db --user=$(id -un)
    --innodb-log-file-size=16M --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0"
mariadb-install-db $options --skip-test-db --force --auth-root-socket-user="$(id -un)" &&
    mkdir $D/db/data/slurm_acct_db &&
    exec mariadbd $options --skip-networking --socket=$D/db/socket --pid-file=$D/db/pid
"#;

impl Cluster {
    pub(crate) fn start_database(&self, plan: &Builder) -> Result<()> {
        fs::create_dir(self.path("db"))?;
        set_mode(&self.path("db"), 0o700)?;
        self.spawn("mariadbd", &["sh", "-c", START_MARIADB]);
        self.wait_for_daemon("mariadbd", || self.path("db/socket").exists());

        self.write("etc/slurmdbd.conf", &self.expand(&slurmdbd_conf(plan, &self.ports)));
        set_mode(&self.path("etc/slurmdbd.conf"), 0o600)?;
        self.spawn("slurmdbd", &["MYSQL_UNIX_PORT=$D/db/socket", &slurm_daemon("slurmdbd"), "-D"]);
        let address = (Ipv4Addr::LOCALHOST, self.ports.database());
        self.wait_for_daemon("slurmdbd", || TcpStream::connect(address).is_ok());
        self.sacctmgr("add cluster sandbox");
        Ok(())
    }

    /// Runs `sacctmgr -i ARGUMENTS` as the administrator, and asserts that it succeeds:
    /// `"add account physics"`, `"add user alice account=physics"`.
    #[track_caller]
    pub fn sacctmgr(&self, arguments: &str) -> Output<'_> {
        self.admin().run(&format!("sacctmgr -i {arguments}")).succeeded()
    }
}
