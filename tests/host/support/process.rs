use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::mpsc;

use super::eventually;

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    /// The lines of its piped stdout, as they come.
    pub fn lines(&mut self) -> mpsc::Receiver<String> {
        let stdout = BufReader::new(self.0.stdout.take().expect("a piped stdout"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).for_each(|line| drop(sender.send(line))));
        lines
    }

    /// `name` is such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// The exit code, or `None` after a fatal signal.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
