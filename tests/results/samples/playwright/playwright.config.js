module.exports={testDir:'pw',projects:[{name:'a'},{name:'b'}]}
