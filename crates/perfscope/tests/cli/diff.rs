//! `diff`: its verdicts, and its three exit statuses.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

#[test]
fn the_status_tells_growth_from_noise_and_from_trouble() {
    let folder = TempDir::new().unwrap();
    let texts = [
        ("old", "main;</script> 100\nmain;b 100\n"),
        ("same", "\u{feff}main;</script> 103.5\r\n\r\nmain;b 97\r\n"),
        ("slow", "main;</script> 400\nmain;b 100\n"),
    ];
    texts.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let run = |line: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_perfscope"))
            .args(line.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, table) = run("diff --fail-above 0 old same");
    assert!(status == 0 && table.matches("noise").count() == 3, "{table}");
    assert_eq!(run("diff old slow").0, 0);
    assert_eq!(run("diff --fail-above 5 old absent").0, 2);
    assert_eq!(run("diff old slow -o old").0, 2);

    let (status, text) =
        run("diff --json --fail-above 5 -o graph.svg --old old same old --new slow slow slow");
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!((status, &json["grown"]), (1, &serde_json::json!(["</script>", "total"])));
    assert!(fs::read_to_string(folder.path().join("graph.svg")).unwrap().contains("&lt;/script"));
}
