<?php
// words.php - work on a file's lines with functions from PHP's loadable modules.
$lines = array_slice(file($argv[1], FILE_IGNORE_NEW_LINES), 0, 100000);
$text = implode(" ", array_filter($lines, "ctype_digit"));
echo md5(iconv("UTF-8", "UTF-16LE", $text)), "\n";
echo count(token_get_all("<?php " . substr($text, 0, 100000))), "\n";
